"""The line that makes cron tick a root folder."""

import os
import shlex

from pipebee.core.config import Config
from pipebee.core.process import suite_folder
from pipebee.llm import models
from pipebee.sched.tasks import SchedulerFile
from pipebee.skills.catalog import Catalog

_SETTINGS = ("TZ", "VIRTUAL_ENV", "CONDA_PREFIX", "PIPEBEE_PYTHON", "PIPEBEE_PASS_ENV")
_PATHS = ("AI_CONFIG", "PIPEBEE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "HF_HOME")


def crontab_line(catalog: Catalog, plan: SchedulerFile) -> str:
    """It carries the variables that say where our files and the user's programs are, and no secret."""
    minutes = "*/5" if all(task.timing.suits_five_minutes for task in plan.tasks.values()) else "*"
    places = {name: os.path.abspath(os.path.expanduser(os.environ[name])) for name in _PATHS if os.environ.get(name)}
    folders = filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))
    places["PATH"] = os.pathsep.join(dict.fromkeys(filter(os.path.isdir, folders))) or os.defpath
    places |= {name: os.environ[name] for name in _SETTINGS if os.environ.get(name)}
    command = [os.path.join(suite_folder(), "sched-tick"), catalog.root, "--working-dir", catalog.working_dir]
    words = [*(f"{name}={shlex.quote(value)}" for name, value in places.items()), *map(shlex.quote, command)]
    return f"{minutes} * * * * {' '.join(words)}".replace("%", "\\%")


def cron_warnings() -> list[str]:
    """A warning for each setting that comes from this shell's environment, which cron will not have."""
    config = Config()
    operations = [name for name in (*(config.get("ai", "routing") or ()), "ai") if name != "embed"]
    chosen = {"ai.routing.embed": models.choose_embedder(config, None, None)}
    chosen |= {"ai.model" if each == "ai" else f"ai.routing.{each}": models.choose(config, each) for each in operations}
    effects: dict[str, str] = {}
    for setting, model in chosen.items():
        name, remedy = model.provider, f"pipebee config set {setting} {shlex.quote(model.spec)}"
        key_variable = models.key_source(config, name)
        effects[model.chosen_by] = f"the model would not be {model.spec}; run: {remedy}"
        effects[key_variable] = (
            f"{name} would have no key; put it in a file and set {config.provider_table(name)}.api_key_file"
        )
        effects[model.vendor.base_url_env] = f"{name} would lose its address; set ai.{name}.base_url"
    return [f"cron has no {variable}, so {effect}" for variable, effect in effects.items() if os.environ.get(variable)]
