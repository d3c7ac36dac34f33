"""What a reader finds in one file, before any choice of tiers, pairing with audio or cleaning."""

from dataclasses import dataclass

from quasr_hf.errors import UnsafeInput

MAX_TIERS = 1000  # each is compared with every other


@dataclass(frozen=True, slots=True)
class Segment:
    """One annotation or table row. Times are in seconds as annotated, with no media offset."""

    id: str  # unique in its tier, and unchanged when the text is corrected or other rows are added
    text: str  # as typed; may be empty
    start: float | None = None  # None for a whole clip, or for an annotation that has no time
    end: float | None = None
    speaker: str = ""
    audio: str = ""  # the audio file as the row names it, where a file covers several recordings
    language: str = ""  # where a table gives one for each row
    split: str = ""  # train, validation or test, where a table gives one for each row
    problem: str = ""  # why the segment cannot be used, such as an unreadable time
    unchecked: bool = False  # a model's draft that no one has edited or approved


@dataclass(frozen=True)
class Tier:
    name: str
    segments: tuple[Segment, ...]
    transcribes: bool | None = None  # None where the format does not say whether this is a transcription
    type_name: str = ""  # ELAN's tier type
    parent: str = ""  # the name of the tier that gives this one its times
    language: str = ""  # the language code that the file gives this tier
    joined: bool = False  # typed word by word, and joined here into one segment for each parent
    drafted: bool = False  # written by `quasr transcribe`


@dataclass(frozen=True)
class MediaLink:
    """A recording that the file names. The link is as written, and often stale."""

    link: str
    offset_s: float = 0.0  # where annotation time 0 lies in this medium (ELAN's TIME_ORIGIN)


@dataclass(frozen=True)
class Document:
    format: str  # such as "elan" or "table"
    tiers: tuple[Tier, ...]
    media: tuple[MediaLink, ...] = ()
    language: str = ""  # the code of the transcribed language, where the file states it
    holds_clips: bool = False  # a segment without times is a whole audio file, not an untimed line


def require_few_tiers(count: int, file_name: str) -> None:
    if count > MAX_TIERS:
        raise UnsafeInput(f"{file_name} has {count:,} tiers, and the limit is {MAX_TIERS:,}. Remove those not needed.")
