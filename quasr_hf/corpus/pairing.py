"""Finding each transcript's recording, where links are stale and names differ. A doubt pairs nothing."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from quasr_hf.corpus.catalogue import item_in_name
from quasr_hf.corpus.document import MediaLink
from quasr_hf.corpus.selection import folded
from quasr_hf.corpus.source import Source, is_medium
from quasr_hf.recording import MEDIA_SUFFIXES, VIDEO_SUFFIXES

BY_LINK, BY_NAME, BY_PATH = "by its link", "by its base name", "by its path"
_ADVICE = 'Name its recording under "pair" in corpus.yaml.'


@dataclass(frozen=True, slots=True)
class Pairing:
    audio: Path | None
    how: str  # the rule that found the recording, or why there is none
    offset_s: float = 0.0


def base_name(path: PurePosixPath | Path) -> str:
    """A recording's name as compared. Links may lack an extension, and names may hold full stops."""
    return folded(path.stem if path.suffix.lower() in MEDIA_SUFFIXES else path.name)


def own_name(transcript: Path) -> str:
    """The name of the recording that a transcript is named after: "a" for a.eaf, and for a.wav.txt."""
    return base_name(Path(transcript.stem))


class Media:
    """The recordings of a source."""

    def __init__(self, source: Source) -> None:
        self._source = source

    @cached_property
    def by_name(self) -> dict[str, list[Path]]:
        return _index((base_name(path), path) for path in self._source.files if is_medium(path))

    @cached_property
    def _by_place(self) -> dict[tuple[Path, str], list[Path]]:
        return _index(((path.parent, name), path) for name, paths in self.by_name.items() for path in paths)

    @cached_property
    def _formats(self) -> dict[tuple[Path | None, str], list[Path]]:
        return _index((recording_of(path), path) for paths in self.by_name.values() for path in paths)

    @cached_property
    def _namesakes(self) -> dict[str, list[Path]]:
        return _index((own_name(path), path) for path in self._source.files if not is_medium(path))

    def pair_named(self, transcript: Path, links: Sequence[MediaLink], name: str) -> Pairing:
        """The recording that corpus.yaml names for a transcript."""
        path = _as_path(name)
        audio = self._follow(self._source.root, path) or self._nearest(transcript, base_name(path))
        if audio is None:
            return Pairing(None, f'corpus.yaml pairs it with "{path.name}", which is missing or not unique')
        return _with_offset(audio, "as corpus.yaml says", links)

    def pair(self, transcript: Path, links: Sequence[MediaLink], item: str, by_name: bool = True) -> Pairing:
        """Follow the links, then, if `by_name`, fall back on the transcript's own name."""
        links = [link for link in links if _as_path(link.link).name]
        own = [link for link in links if not _names_other_item(_as_path(link.link).name, item)]
        wanted = ", ".join(dict.fromkeys(_as_path(link.link).name for link in links))
        if links and not own:
            return Pairing(None, f"its link names {wanted}, of another archive item than {item}. {_ADVICE}")

        found = [(audio, link) for link in own if (audio := self._linked(transcript, link))]
        if found:
            used = min((audio for audio, _ in found), key=_is_video)
            # Several links can lead to one file, each with its own offset.
            link = max((link for other, link in found if other == used), key=lambda link: _fit(link, used))
            name = own_name(transcript)
            is_odd = by_name and name != base_name(used) and (transcript.parent, name) in self._by_place
            return Pairing(used, BY_LINK + " (though another recording bears its name)" * is_odd, link.offset_s)

        stale = f" (its link to {wanted} is stale)" if links else ""
        if by_name and (audio := self._nearest(transcript, own_name(transcript))):
            return _with_offset(audio, BY_NAME + stale, own)
        names = [base_name(_as_path(link.link)) for link in own] + [own_name(transcript)] * by_name
        if audio := self._similar(transcript, names, shorter_too=not links):
            return _with_offset(audio, f"by a similar name{stale}", own)
        if by_name and not links and (audio := self._only_recording_of(item, transcript)):
            return Pairing(audio, f"as the only recording of {item}")
        several = any(len(self.by_name.get(name, ())) > 1 for name in names)
        problem = "no one recording is clearly its own" if several else "no recording matches"
        return Pairing(None, f"{problem} (looked for {wanted or transcript.stem}). {_ADVICE}")

    def pair_sidecar(self, text_file: Path) -> Pairing:
        audio = self._nearest(text_file, own_name(text_file))
        return Pairing(audio, BY_NAME if audio else f"no one recording is named {text_file.stem}")

    def pair_rows(self, table: Path, clips: Collection[str]) -> dict[str, Pairing]:
        """The file for each path in a table. A stale path is found by name, if no other row could mean it."""
        paths = {clip: _as_path(clip) for clip in clips}
        uses = Counter(base_name(path) for path in set(paths.values()))
        folders = (table.parent, table.parent / "clips", self._source.root)

        def pair_row(path: PurePosixPath) -> Pairing:
            if audio := next(filter(None, (self._follow(folder, path) for folder in folders)), None):
                return Pairing(audio, BY_PATH)
            candidates = self.by_name.get(base_name(path), [])
            placed = [c for c in candidates if folded(c.parent.name) == folded(path.parent.name)]
            moved = uses[base_name(path)] == 1 and not (path.parent.name and (table.parent / path.parent).is_dir())
            candidates = placed or (candidates if moved else [])
            if len({candidate.parent for candidate in candidates}) == 1:
                return Pairing(min(candidates, key=_format_rank), f"{BY_NAME} (its path is stale)")
            return Pairing(None, f"{path.name or 'the audio file'} was not found")

        return {clip: pair_row(path) for clip, path in paths.items()}

    def _follow(self, folder: Path, link: PurePosixPath) -> Path | None:
        paths = (Path(os.path.normpath(folder / form)) for form in (link, unquote(str(link))))
        return next(filter(self._source.holds, paths), None)

    def _linked(self, transcript: Path, link: MediaLink) -> Path | None:
        """A copy in the source goes before what an absolute link names, as projects are copied and moved."""
        path = _as_path(link.link)
        exact = self._follow(transcript.parent, path)
        exact = exact if exact and is_medium(exact) else None
        if exact and _is_video(exact) and link.offset_s:
            return exact  # a sound file of the same name may start elsewhere
        if exact and (not path.is_absolute() or exact.is_relative_to(self._source.root)):
            return self._best_format(exact)
        return self._nearest(transcript, base_name(PurePosixPath(unquote(path.name)))) or exact

    def _best_format(self, audio: Path) -> Path:
        return min([audio, *self._formats.get(recording_of(audio), [])], key=_format_rank)

    def _nearest(self, transcript: Path, name: str) -> Path | None:
        """The closest recording of this name in the tree, unless another transcript is closer to it."""
        if beside := self._by_place.get((transcript.parent, name)):
            return self._best_format(min(beside, key=_format_rank))
        candidates = self.by_name.get(name, [])
        rivals = self._rivals(transcript, name)
        closest = max((_closeness(transcript, audio) for audio in candidates), default=(0, False, 0))
        candidates = [
            audio
            for audio in candidates
            if _closeness(transcript, audio) == closest and all(_closeness(rival, audio) <= closest for rival in rivals)
        ]
        best = min(map(_format_rank, candidates), default=None)
        candidates = [audio for audio in candidates if _format_rank(audio) == best]
        return self._best_format(candidates[0]) if len(candidates) == 1 else None

    def _rivals(self, transcript: Path, name: str) -> list[Path]:
        """Other transcripts of the same kind that bear a recording's name."""
        suffix = transcript.suffix.lower()
        return [p for p in self._namesakes.get(name, []) if p.suffix.lower() == suffix and p != transcript]

    def _similar(self, transcript: Path, names: Sequence[str], shorter_too: bool) -> Path | None:
        for name in names:
            similar = [
                other
                for other in self.by_name
                if (_adds_only_labels(other, name) or (shorter_too and _adds_only_labels(name, other)))
                and not self._rivals(transcript, other)
            ]
            if len(similar) == 1:
                return self._nearest(transcript, similar[0])
        return None

    def _only_recording_of(self, item: str, transcript: Path) -> Path | None:
        """For a last part that is a word, as in NT1-001-transcript. A part such as B is another tape side."""
        prefix = f"{folded(item)}-"
        names = [name for name in self.by_name if name.startswith(prefix)]
        is_word = re.fullmatch(rf"{re.escape(prefix)}(?!side|tape|part)[a-z_]{{3,}}", own_name(transcript))
        if item and is_word and len(names) == 1 and not self._rivals(transcript, names[0]):
            return self._nearest(transcript, names[0])
        return None


def _index[Key](pairs: Iterable[tuple[Key, Path]]) -> dict[Key, list[Path]]:
    index = defaultdict(list)
    for name, path in pairs:
        index[name].append(path)
    return dict(index)


def _as_path(link: str) -> PurePosixPath:
    """A URL or a path from any system, such as file:///C:/a.wav, file:/./a.wav or clips\\a.wav."""
    return PurePosixPath(re.sub(r"^file:(/*(?=\.|[A-Za-z]:)|//(?=/))?", "", link.strip().replace("\\", "/")))


def _is_video(path: PurePosixPath | Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _format_rank(audio: Path) -> int:
    return MEDIA_SUFFIXES.index(audio.suffix.lower())


def recording_of(audio: Path) -> tuple[Path | None, str]:
    """The same for each format of a recording: side by side, in wav/ and mp3/, or under an archive's unique name."""
    is_sorted_by_format = folded(audio.parent.name) == folded(audio.suffix[1:])
    folder = audio.parent.parent if is_sorted_by_format else audio.parent
    return None if item_in_name(audio.name) else folder, base_name(audio)


def _fit(link: MediaLink, audio: Path) -> tuple[bool, int]:
    """How nearly a link names a file: by being of its kind, then by the last parts of their paths."""
    path = _as_path(unquote(link.link))
    endings = [[folded(part) for part in reversed(each.parts)] for each in (path, audio)]
    return _is_video(path) == _is_video(audio), len(os.path.commonprefix(endings))


def _closeness(transcript: Path, audio: Path) -> tuple[int, bool, int]:
    """Shared leading folders, being side by side, then shared last folders (txt/anna and wav/anna)."""
    one, other = transcript.parent.parts, audio.parent.parts
    leading, trailing = os.path.commonprefix([one, other]), os.path.commonprefix([one[::-1], other[::-1]])
    return len(leading), one == other, len(trailing)


def _names_other_item(link_name: str, item: str) -> bool:
    name, own = folded(f"{Path(link_name).stem}-"), folded(f"{item}-")
    same_collection = name.startswith(own.split("-")[0] + "-")
    return bool(item) and not name.startswith(own) and (same_collection or bool(item_in_name(link_name)))


def _adds_only_labels(longer: str, shorter: str) -> bool:
    """Whether `longer` is `shorter` with words around it, as in DEPOT_DANCE_44k.

    A number or a lone letter is no label: story_2 and story_b are other recordings than story.
    """
    if shorter not in longer:
        return False
    words, core = (re.findall(r"[^\W_]+", name) for name in (longer, shorter))
    for first in range(len(words) - len(core) + 1):
        if core and words[first : first + len(core)] == core:
            extra = words[:first] + words[first + len(core) :]
            return all(len(word) > 1 and not word[-1].isdigit() for word in extra)
    return False


def _with_offset(audio: Path, how: str, links: Sequence[MediaLink]) -> Pairing:
    """A recording that no link leads to takes the offset of the links to its name, else to its kind."""
    paths = [(_as_path(link.link), link.offset_s) for link in links]
    offsets = (
        {offset for path, offset in paths if folded(unquote(path.name)) == folded(audio.name)}
        or {offset for path, offset in paths if _is_video(path) == _is_video(audio)}
        or {offset for _, offset in paths}
    )
    if len(offsets) > 1:
        return Pairing(None, f"its links have different offsets, and none names {audio.name}. Relink it.")
    return Pairing(audio, how, next(iter(offsets), 0.0))
