"""Write a result in a format that other programs read."""

from pathlib import Path

from relam.core.errors import RelamError
from relam.core.extensions import Writer
from relam.core.outputs import atomic_file, check_not_in_store
from relam.core.registry import registry
from relam.engine.jobs import Settings
from relam.engine.results import Data, as_result


def export(
    result: Data,
    file: str | Path,
    *,
    format: str | None = None,
    settings: Settings = None,
    overwrite: bool = False,
) -> Path:
    """Write a result as .nc, .csv or .npz, or a tree model in its library's own format.

    Args:
        result: Any result.
        file: The file to write. It appears only once it is complete.
        format: The writer's name. By default the file's suffix decides.
        settings: The writer's settings.
        overwrite: Whether to replace an existing file.
    """
    source, path = as_result(result), Path(file).expanduser()
    by_suffix: dict[str, str] = {}
    for name, writer in registry().of_role(Writer).items():
        by_suffix = dict.fromkeys(writer.suffixes, name) | by_suffix
    if format is None and path.suffix.lower() not in by_suffix:
        raise RelamError(
            f"No writer makes files like {file}. The suffixes are: {', '.join(sorted(by_suffix))}."
        )
    chosen = registry().find(format or by_suffix[path.suffix.lower()], Writer)
    check_not_in_store(path.resolve())
    if path.is_dir() or (path.exists() and not overwrite):
        advice = "" if path.is_dir() else ", or add --overwrite"
        raise RelamError(f"{file} exists. Choose another name{advice}.")
    with atomic_file(path) as temporary:
        chosen.configure(settings or {}).write(source.open(), temporary)
    return path
