"""Files and folders as records, read as the commands read them."""

import sys
from collections.abc import Callable

from pipebee.api.items import Dicts
from pipebee.api.keywords import keywords_after
from pipebee.core.errors import RecordError
from pipebee.core.formats.inputs import Inputs
from pipebee.core.reader import check_readable
from pipebee.core.records import Failure
from pipebee.service.base import Names, listed
from pipebee.service.options import OnError, ReadOptions


class _ReadArguments(ReadOptions):
    on_error: OnError | None = None
    report: Callable[[str], None] = lambda line: print(line, file=sys.stderr)


@keywords_after(_ReadArguments)
def read(paths: Names, options: _ReadArguments) -> Dicts:
    """A dict for each record of the files and folders at `paths`, which is one path or a list. It reads lazily.

    Without `on_error(item, error)`, a file or record that cannot be read raises RecordError in its place.
    """
    names = listed(paths)
    check_readable(names)
    inputs = Inputs(
        options.split,
        options.encoding,
        globs=listed(options.glob),
        sheet=options.sheet,
        records=options.records,
        report=options.report,
    )

    def records() -> Dicts:
        for name in names:
            for entry in inputs.read(name):
                if not isinstance(entry, Failure):
                    yield entry.data
                elif options.on_error:
                    options.on_error(entry.record.data, RecordError(str(entry)))
                else:
                    raise RecordError(str(entry))

    return records()
