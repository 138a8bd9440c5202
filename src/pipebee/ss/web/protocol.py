"""What is sent to the server and back, and the OpenAPI description that is made from it."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import models_json_schema

from pipebee.core import __version__, limits


def _script(default: Any = ..., description: str = "A script's text.") -> Any:
    return Field(default, max_length=limits.SS_EDITED_BYTES, description=description)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RunRequest(Body):
    agent: str | None = Field(None, description="A script's path in the served folder.")
    text: str | None = _script(None, "A script to run in place of the saved one.")
    arguments: list[Any] = Field([], description="Values for the inputs, in order.")
    inputs: dict[str, Any] = Field(
        {}, description='Values by name. A file is a path in the served folder, or {"name": ..., "text": ...}.'
    )
    stream: bool = Field(False, description="Answer with events, as JSON Lines. The last is `done` or `error`.")


class CreateRequest(Body):
    description: str = Field(description="What the script should do, or what to change in `text`.")
    text: str = _script("", "A script to change.")
    earlier: list[str] = Field([], description="The requests that led to `text`.")
    refresh: bool = Field(False, description="Ask the model even if an answer is in the cache.")
    stream: bool = False


class CheckRequest(Body):
    text: str = _script()


class DiffRequest(Body):
    old: str = _script()
    new: str = _script()


class SaveRequest(Body):
    text: str = _script()
    version: str | None = Field(description="The version that was read; null for a new file.")


class Usage(BaseModel):
    requests: int
    cached: int
    input_tokens: int
    output_tokens: int
    usd: float | None = Field(description="null at an unknown price.")
    most_usd: float = Field(0, description="Also what tools spent, and the worst case of requests still under way.")
    has_tools: bool = Field(False, description="It has tools other than Python, whose requests are only in `most_usd`.")


class Declared(BaseModel):
    name: str
    type: str
    default: Any = Field(None, description="Present only if the input may be left out.")


class Problem(BaseModel):
    line: int
    column: int
    message: str
    vibe: bool = Field(False, description="It is no error: a model will rewrite this line when the script is run.")


class Checked(BaseModel):
    inputs: list[Declared] | None = Field(description="null if the script has errors.")
    outputs: list[Declared] | None
    problems: list[Problem]
    lines: list[list[tuple[str, str]]] = Field(description="Each line as (Pygments class, text) pieces.")


class Agent(Checked):
    name: str
    text: str
    version: str


class Summary(BaseModel):
    name: str
    about: str = Field(description="The script's first comment.")


class Listing(BaseModel):
    folder: str
    model: str
    agents: list[Summary]
    files: list[str] = Field(description="Some of the other files, to offer as inputs.")


class Stored(BaseModel):
    version: str
    commit: str = Field("", description="Under --git, the commit that was made.")
    warning: str = Field("", description="Why none was.")


class Diff(BaseModel):
    lines: list[tuple[str, list[tuple[str, str]]]] = Field(description='" ", "-" or "+", and the line in pieces.')


class Result(BaseModel):
    text: str
    outputs: dict[str, Any]
    registers: dict[str, Any]
    usage: Usage
    seconds: float


class Created(BaseModel):
    text: str = Field(description="A script that decodes. It is neither saved nor run.")
    remark: str
    usage: Usage
    seconds: float


class Spent(BaseModel):
    usage: Usage


class Failure(BaseModel):
    error: str
    exit_status: int | None = Field(None, description="What ss-vm would exit with.")
    line: int | None = None
    problems: list[Problem] = []
    usage: Usage | None = None
    registers: dict[str, Any] = Field({}, description="Those that had a value when a run failed.")


class ApiOperation(NamedTuple):
    """`name` is also that of the method that answers it."""

    name: str
    method: str
    path: str
    summary: str
    body: type[Body] | None
    reply: type[BaseModel]


OPERATIONS = (
    ApiOperation("run", "POST", "/run", "Run a script. Closing the connection stops it.", RunRequest, Result),
    ApiOperation("stop", "POST", "/runs/{run}/stop", "Stop the run that a `started` event named.", None, Spent),
    ApiOperation("agents", "GET", "/agents", "List the scripts.", None, Listing),
    ApiOperation("agent", "GET", "/agents/{name}", "Read a script, with its inputs and outputs.", None, Agent),
    ApiOperation("save", "PUT", "/agents/{name}", "Save a script, unless the file has changed.", SaveRequest, Stored),
    ApiOperation("check", "POST", "/check", "Decode a script, asking no model.", CheckRequest, Checked),
    ApiOperation("diff", "POST", "/diff", "Compare two scripts.", DiffRequest, Diff),
    ApiOperation("create", "POST", "/create", "Have a model write or change a script.", CreateRequest, Created),
)
_FAILURES = (
    "400 a wrong request, script or key; 401 no token; 402 over budget; 403 another origin; 404 not there; "
    "409 a newer file, or stopped; 413 too large; 421 another host; 422 a call failed; 429 too many runs."
)


def openapi(url: str) -> dict[str, Any]:
    models: list[type[BaseModel]] = [Failure, *(each.reply for each in OPERATIONS)]
    models += [each.body for each in OPERATIONS if each.body]
    references, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )

    def content(model: type[BaseModel]) -> dict[str, Any]:
        return {"application/json": {"schema": references[model, "validation"]}}

    paths: dict[str, dict[str, Any]] = {}
    for each in OPERATIONS:
        streams = each.body and "stream" in each.body.model_fields
        events = {"application/x-ndjson": {"schema": {"type": "string"}}} if streams else {}
        names = [part.strip("{}") for part in each.path.split("/") if "{" in part]
        paths.setdefault(each.path, {})[each.method.lower()] = {
            "operationId": each.name,
            "summary": each.summary,
            "parameters": [{"name": n, "in": "path", "required": True, "schema": {"type": "string"}} for n in names],
            **({"requestBody": {"required": True, "content": content(each.body)}} if each.body else {}),
            "responses": {
                "200": {"description": "Done.", "content": {**content(each.reply), **events}},
                "default": {"description": _FAILURES, "content": content(Failure)},
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "ss-web", "version": __version__},
        "servers": [{"url": url}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
