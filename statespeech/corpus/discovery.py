"""Find the recordings under some folders, pair them with TextGrids and transcripts, and name their outputs."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from statespeech.speech.measurement.labels import composed

AUDIO = {".wav", ".wave", ".flac", ".aif", ".aiff", ".aifc", ".au", ".snd", ".sph", ".nist", ".mp3", ".ogg", ".oga"}
AUDIO |= {".opus", ".w64", ".rf64", ".caf", ".m4a", ".aac", ".wma", ".webm", ".weba", ".mka", ".amr", ".3gp", ".wv"}
AUDIO |= {".m4b", ".mp2", ".ac3", ".spx", ".ape"}
# A corpus often holds these beside the audio that was taken from them.
VIDEO = {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".wmv", ".mts", ".m2ts", ".mpg", ".mpeg", ".flv"}
TEXTGRID = ".textgrid"
TEXTS = (".txt", ".lab")  # the later is preferred, as in the Montreal Forced Aligner
RESERVED = ("tokens", "vowels", "aligned_words", "mismatches")  # the names of the corpus's own outputs


type Location = str | PathLike[str]


class Entry(NamedTuple):
    """One recording of a corpus."""

    audio: Path
    textgrid: Path | None
    file: str  #: its path as the tables show it, relative to the corpus
    name: str  #: its outputs' path in the output folder, before their extension
    text: Path | None = None  #: its transcript in plain text


def require_recordings(
    inputs: Location | Sequence[Location], textgrids: Location | None = None
) -> tuple[list[Entry], list[Path]]:
    """As `discover`, but raises if there are none."""
    paths = [Path(inputs)] if isinstance(inputs, str | PathLike) else [Path(path) for path in inputs]
    entries, orphans = discover(paths, Path(textgrids) if textgrids else None)
    if not entries:
        raise ValueError(f"There are no recordings in {', '.join(map(str, paths))}.")
    return entries, orphans


def discover(inputs: Sequence[Path], textgrids: Path | None = None) -> tuple[list[Entry], list[Path]]:
    """The recordings in these files and folders, and the TextGrids that belong to none of them."""
    inputs = list(dict.fromkeys(Path(os.path.abspath(path)) for path in inputs))
    shown: dict[Path, Path] = {}
    grids, texts, beside = [], [], []
    for path in inputs:
        if path.is_dir():
            files = list(_walk(path))
            root = path if len(inputs) == 1 else path.parent
            shown.update({file: file.relative_to(root) for file in _recordings(files)})
            grids += _ending(TEXTGRID, files)
            texts += [file for file in files if file.suffix.lower() in TEXTS]
        elif path.suffix.lower() == TEXTGRID:
            grids.append(path)
        elif path.suffix.lower() in TEXTS:
            texts.append(path)
        else:
            shown.setdefault(path, Path(path.name))
            beside.append(path.parent)
    if len({_key(path) for path in shown.values()}) < len(shown):
        root = Path(os.path.commonpath([path.parent for path in shown]))
        shown = {path: path.relative_to(root) for path in shown}
    nearby = [file for folder in set(beside) for file in folder.glob("*")]
    transcripts: dict[Path, Path] = {}
    for suffix in TEXTS:
        transcripts |= _pair({path: path for path in shown}, _ending(suffix, texts), _ending(suffix, nearby))
    if textgrids is not None:
        if not textgrids.is_dir():
            raise ValueError(f"There is no folder of TextGrids {textgrids}.")
        textgrids = Path(os.path.abspath(textgrids))
        grids, nearby = _ending(TEXTGRID, _walk(textgrids)), []
    expected = {path: textgrids / file if textgrids else path for path, file in shown.items()}
    pairs = _pair(expected, sorted(set(grids)), _ending(TEXTGRID, nearby))
    if len(inputs) == 2 and len(shown) == len(grids) == 1 and grids[0] in inputs:  # named together, so a pair
        pairs = dict(zip(shown, grids))
        transcripts = {}
    if len(inputs) == 2 and len(shown) == len(texts) == 1 and texts[0] in inputs:
        transcripts = dict(zip(shown, texts))
    # A link and its target are one recording. The name that has a TextGrid stands for it, or else the target's own.
    by_merit = sorted(
        reversed(shown),
        key=lambda path: (path in pairs, path in transcripts, -sum(map(Path.is_symlink, (path, *path.parents)))),
    )
    kept = set({_identity(path): path for path in by_merit}.values())
    shown = {path: file for path, file in shown.items() if path in kept}
    names = _names(list(shown.values()))
    entries = [
        Entry(path, pairs.get(path), file.as_posix(), name, transcripts.get(path))
        for (path, file), name in zip(shown.items(), names)
    ]
    used = {entry.textgrid.resolve() for entry in entries if entry.textgrid}
    return sorted(entries, key=lambda entry: entry.file), sorted({grid for grid in grids if grid.resolve() not in used})


def _ending(suffix: str, files: Iterable[Path]) -> list[Path]:
    return sorted({file for file in files if file.suffix.lower() == suffix})


def _recordings(files: list[Path]) -> list[Path]:
    """The sound files, and the videos that have none of the same name."""
    stems = {_key(file.stem) for file in files if file.suffix.lower() in AUDIO}
    videos = {file for file in files if file.suffix.lower() in VIDEO and _key(file.stem) not in stems}
    return [file for file in files if file.suffix.lower() in AUDIO or file in videos]


def _identity(path: Path) -> object:
    """The same for all links to a file. Some network drives number no files."""
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino) if status and status.st_ino else path.resolve()


def _walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file that is not hidden, through links too. Hidden ones include the "._" companions that macOS makes."""
    if folder.resolve() not in ancestors:
        for path in sorted(folder.iterdir()):
            if not path.name.startswith("."):
                yield from _walk(path, (*ancestors, folder.resolve())) if path.is_dir() else (path,)


def _pair(expected: dict[Path, Path], grids: list[Path], neighbours: list[Path]) -> dict[Path, Path]:
    """Match by place and name; then by name in any case; then by name alone, as for wav/ beside textgrids/."""
    pairs: dict[Path, Path] = {}
    for key in (lambda path: composed(str(path.with_suffix(""))), lambda path: _key(path.with_suffix(""))):
        free = {key(grid): grid for grid in sorted({*neighbours, *grids} - set(pairs.values()))}
        pairs = {path: free[key(place)] for path, place in expected.items() if key(place) in free} | pairs
    by_name: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for side, paths in enumerate((expected, grids)):
        for path in paths:
            by_name[_key(path.stem)][side].append(path)
    return {audio[0]: grid[0] for audio, grid in by_name.values() if len(audio) == len(grid) == 1} | pairs


def _names(files: list[Path]) -> list[str]:
    """Drop each extension, unless two outputs would then collide, on a file system that ignores case too."""
    stems = Counter([*RESERVED, *(_key(file.with_suffix("")) for file in files)])
    names, taken = [], set(RESERVED)
    for file in files:
        base = name = (file.with_suffix("") if stems[_key(file.with_suffix(""))] == 1 else file).as_posix()
        copies = 1
        while _key(name) in taken:
            copies += 1
            name = f"{base}~{copies}"
        taken.add(_key(name))
        names.append(name)
    return names


def _key(path: Path | str) -> str:
    return composed(str(path)).casefold()
