"""The state file that the ledger, the history, waiting batches and remembered prices share."""

from pipebee.core import limits
from pipebee.core.state import Database

STATE_FILE = "state.db"
RUN_DAYS = 400  # how long the totals of each run are kept

_MIGRATIONS = (
    f"""
    CREATE TABLE spend (
        budget TEXT PRIMARY KEY, nano_usd INTEGER NOT NULL, stopped INTEGER NOT NULL DEFAULT 0, touched REAL NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX spend_by_age ON spend (touched);
    CREATE TABLE holds (id INTEGER PRIMARY KEY AUTOINCREMENT, owner INTEGER, budgets TEXT, expires REAL);
    CREATE TABLE batches (
        token TEXT PRIMARY KEY, model TEXT, id TEXT, created REAL, requests INTEGER, budgets TEXT, held INTEGER,
        collected REAL
    ) WITHOUT ROWID;
    CREATE TABLE batch_lines (
        token TEXT, number INTEGER, keys BLOB, max_tokens INTEGER, collected REAL, PRIMARY KEY (token, number)
    ) WITHOUT ROWID;
    CREATE TABLE facts (model TEXT PRIMARY KEY, looked_up REAL, facts TEXT) WITHOUT ROWID;
    CREATE TABLE history (
        id INTEGER PRIMARY KEY, time REAL, operation TEXT, model TEXT, status TEXT, input_tokens INTEGER,
        output_tokens INTEGER, usd REAL, seconds REAL, prompt TEXT, reply TEXT
    );
    CREATE TABLE totals (
        day TEXT, model TEXT, requests INTEGER, input_tokens INTEGER, output_tokens INTEGER, usd REAL,
        PRIMARY KEY (day, model)
    ) WITHOUT ROWID;
    CREATE TRIGGER tally AFTER INSERT ON history BEGIN
        INSERT INTO totals VALUES (
            date(new.time, 'unixepoch', 'localtime'), new.model, new.status != 'cached',
            new.input_tokens, new.output_tokens, new.usd
        ) ON CONFLICT (day, model) DO UPDATE SET
            requests = requests + excluded.requests, input_tokens = input_tokens + excluded.input_tokens,
            output_tokens = output_tokens + excluded.output_tokens, usd = usd + excluded.usd;
        DELETE FROM history WHERE id <= new.id - {limits.HISTORY_ROWS};
    END
    """,
    f"""
    ALTER TABLE history ADD COLUMN run TEXT;
    ALTER TABLE history ADD COLUMN task TEXT;
    CREATE TABLE run_totals (
        day TEXT, run TEXT, task TEXT, operation TEXT, time REAL, requests INTEGER, input_tokens INTEGER,
        output_tokens INTEGER, usd REAL, PRIMARY KEY (day, run)
    ) WITHOUT ROWID;
    CREATE TRIGGER tally_run AFTER INSERT ON history WHEN new.run IS NOT NULL BEGIN
        INSERT INTO run_totals VALUES (
            date(new.time, 'unixepoch', 'localtime'), new.run, new.task, new.operation, new.time,
            new.status != 'cached', new.input_tokens, new.output_tokens, new.usd
        ) ON CONFLICT (day, run) DO UPDATE SET
            requests = requests + excluded.requests, input_tokens = input_tokens + excluded.input_tokens,
            output_tokens = output_tokens + excluded.output_tokens, usd = usd + excluded.usd;
        DELETE FROM run_totals WHERE day < date(new.time, 'unixepoch', 'localtime', '-{RUN_DAYS} days');
    END
    """,
)


def open_store(path: str) -> Database:
    return Database(path, _MIGRATIONS)
