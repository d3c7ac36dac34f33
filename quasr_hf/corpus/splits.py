"""Giving each utterance an id and a split, both of which last as the corpus grows or is corrected."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from quasr_hf.corpus.utterance import SPEAKER_JOINER, SPLITS, TEST, TRAIN, VALIDATION, Utterance, short_hash
from quasr_hf.errors import QuasrError

log = logging.getLogger(__name__)

SPLIT_UNITS = ("utterance", "recording", "speaker")
HELD_OUT_SHARE = 0.1  # for validation, and again for test
_TOUCHING_S = 0.001  # segments that meet within this share no audio


class Clip(NamedTuple):
    """An utterance whose audio has been cut, as the splitter sees it."""

    utterance: Utterance
    start: float
    end: float
    sound: str  # a hash of the samples, by which a copy under another name is known


class Placement(NamedTuple):
    """What a build remembers of an utterance."""

    split: str
    audio_key: str
    start: float
    end: float
    text: str  # a hash of it


def utterance_id(utterance: Utterance) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', utterance.language)}-{utterance.key}"


def placement_of(clip: Clip, split: str) -> Placement:
    return Placement(split, clip.utterance.audio_key, clip.start, clip.end, short_hash(clip.utterance.text))


def inherit_keys(clips: Sequence[Clip], earlier: Mapping[str, Placement]) -> list[Clip]:
    """Give each clip the key of the earlier utterance that it is, judging by audio, text and its own key.

    An annotation's own key is not enough: moving a boundary or renaming a tier can change it, and a tool
    that renumbers annotations can hand it to a neighbour.
    """

    def likeness(clip: Clip, key: str) -> tuple[int, float]:
        agreement = _agreement(clip, earlier[key])
        signs = (
            key == clip.utterance.key,
            agreement >= 0.5,
            earlier[key].text == short_hash(clip.utterance.text),
        )
        return sum(signs), agreement

    own = [clip.utterance.key for clip in clips]
    keys = {i: key for i, key in enumerate(own) if key in earlier and likeness(clips[i], key)[0] == 3}
    taken = set(keys.values())
    by_recording = defaultdict(list)
    for key in earlier.keys() - taken:
        by_recording[earlier[key].audio_key].append(key)
    candidates = [
        (likeness(clip, key), index, key)
        for index, clip in enumerate(clips)
        if index not in keys
        for key in (own[index], *by_recording[clip.utterance.audio_key])
        if key in earlier and (key == own[index] or _agreement(clip, earlier[key]) >= 0.5)
    ]
    for _, index, key in sorted(candidates, reverse=True):
        if index not in keys and key not in taken:
            keys[index] = key
            taken.add(key)
    moved = _moved_recordings(clips, {key: earlier[key] for key in earlier.keys() - taken})
    for index, clip in enumerate(clips if moved else ()):
        if index not in keys and (found := moved.pop((clip.start, clip.end, short_hash(clip.utterance.text)), "")):
            keys[index] = found
    for index, key in enumerate(own):
        if index not in keys:
            while key in earlier:  # another clip has inherited it
                key = short_hash(key)
            keys[index] = key
    return [
        clip if keys[i] == own[i] else clip._replace(utterance=replace(clip.utterance, key=keys[i]))
        for i, clip in enumerate(clips)
    ]


def _moved_recordings(clips: Sequence[Clip], earlier: Mapping[str, Placement]) -> dict[tuple[float, float, str], str]:
    """The keys whose recording has left its place in the source, by the times and text that single each out."""
    present = {clip.utterance.audio_key for clip in clips}
    keys = defaultdict(list)
    for key, placement in earlier.items():
        if placement.audio_key not in present:
            keys[placement.start, placement.end, placement.text].append(key)
    return {content: found[0] for content, found in keys.items() if len(found) == 1}


def find_leaks(clips: Sequence[Clip]) -> set[int]:
    """The clips that must go because they share audio with one given to a later split (test is last)."""
    rank = [SPLITS.index(clip.utterance.split or TRAIN) for clip in clips]
    return {min(pair, key=rank.__getitem__) for pair in _sharing_audio(clips) if rank[pair[0]] != rank[pair[1]]}


def assign_splits(clips: Sequence[Clip], unit: str, seed: int, earlier: Mapping[str, Placement]) -> list[str]:
    """The split of each clip: 80/10/10 in each language, as nearly as what must stay together allows.

    Given validation and test rows stay, and a split that is not given is carved from the rest.
    """
    splits = [clip.utterance.split or TRAIN for clip in clips]
    given = {(clip.utterance.language, split) for clip, split in zip(clips, splits, strict=True)}
    free = [index for index, split in enumerate(splits) if split == TRAIN]
    pool = [clips[index] for index in free]
    groups = groups_sharing_a_split(pool, unit)
    groups.sort(key=lambda group: min(short_hash(seed, pool[index].utterance.key) for index in group))

    by_language: dict[str, dict[int, int]] = defaultdict(Counter)  # group -> its clips in that language
    placed: dict[int, str] = {}
    for number, group in enumerate(groups):
        members = [pool[index].utterance for index in group]
        for member in members:
            by_language[member.language][number] += 1
        # Where a correction joins two splits, train wins: a model may already have seen that audio.
        if before := [earlier[member.key].split for member in members if member.key in earlier]:
            split = min(before, key=SPLITS.index)
            placed[number] = TRAIN if (members[0].language, split) in given else split

    for language, sizes in sorted(by_language.items()):
        carved = [split for split in (TEST, VALIDATION) if (language, split) not in given]
        if carved and not earlier:
            log.info("Carving %s from train, as none is given (%s).", " and ".join(carved), language)
        if unit != "utterance" and len(sizes) <= len(carved):
            raise QuasrError(
                f"Splitting by {unit} needs at least {len(carved) + 1} {unit}s that share no audio, "
                f'and "{language}" has {len(sizes)}. Use --split-by utterance.'
            )
        _fill_quotas(sizes, carved, placed)
        filled = {placed[group] for group in sizes}
        if empty := [split for split in carved if split not in filled]:
            log.warning(
                "There is no %s split (%s): too few utterances can be set apart, as those that overlap stay together.",
                " or ".join(empty),
                language,
            )

    for number, group in enumerate(groups):
        for index in group:
            splits[free[index]] = placed[number]
    held_out = (clip.utterance.key for clip, split in zip(clips, splits, strict=True) if split != TRAIN)
    if seen := sum(key in earlier and earlier[key].split == TRAIN for key in held_out):
        log.warning("Moved from train to validation or test: %s. Earlier runs may have trained on them.", f"{seen:,}")
    return splits


def _fill_quotas(sizes: Mapping[int, int], carved: Sequence[str], placed: dict[int, str]) -> None:
    """Place the groups not yet in `placed`, taking them in the order of `sizes`."""
    quota = max(1, round(HELD_OUT_SHARE * sum(sizes.values())))
    for split in carved:
        short = quota - sum(size for group, size in sizes.items() if placed.get(group) == split)
        trainable = [group for group in sizes if placed.get(group, TRAIN) == TRAIN]
        new = [group for group in trainable if group not in placed]
        spare = len(trainable) - 1  # train is never emptied
        for group in new:
            if sizes[group] <= short and spare > 0:
                placed[group], short, spare = split, short - sizes[group], spare - 1
        # No group fits what is left: overshoot if that comes nearer, or if the split would be empty.
        rest = [group for group in new if group not in placed] or (trainable if short == quota else [])
        if rest and spare > 0:
            smallest = min(rest, key=sizes.__getitem__)
            if short == quota or sizes[smallest] < 2 * short:
                placed[smallest] = split
    for group in sizes:
        placed.setdefault(group, TRAIN)


def groups_sharing_a_split(clips: Sequence[Clip], unit: str) -> list[list[int]]:
    """The sets of clips that must share a split."""
    leader = list(range(len(clips)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    same_unit = _pairs_with_a_label([_unit_labels(clip.utterance, unit) for clip in clips])
    for one, other in (*_sharing_audio(clips), *same_unit):
        leader[find(one)] = find(other)
    groups = defaultdict(list)
    for index in range(len(clips)):
        groups[find(index)].append(index)
    return list(groups.values())


def _unit_labels(utterance: Utterance, unit: str) -> Iterable[Hashable]:
    if unit == "speaker" and utterance.speaker:
        return utterance.speaker.split(SPEAKER_JOINER)
    return () if unit == "utterance" else [utterance.audio]  # an unnamed speaker is known by the recording


def _pairs_with_a_label(labels: Sequence[Iterable[Hashable]]) -> Iterator[tuple[int, int]]:
    first: dict[Hashable, int] = {}
    for index, own in enumerate(labels):
        for label in own:
            if first.setdefault(label, index) != index:
                yield first[label], index


def _sharing_audio(clips: Sequence[Clip]) -> Iterator[tuple[int, int]]:
    """Pairs of clips that overlap in one recording, or that are copies in both sound and text."""
    by_recording = defaultdict(list)
    for index, clip in enumerate(clips):
        by_recording[clip.utterance.audio].append(index)
    for indices in by_recording.values():
        running: list[int] = []
        for index in sorted(indices, key=lambda index: clips[index].start):
            running = [other for other in running if clips[other].end - clips[index].start > _TOUCHING_S]
            yield from ((other, index) for other in running)
            running.append(index)

    # Each copy is paired with the one given to the latest split, which is the one that stays.
    order = sorted(range(len(clips)), key=lambda i: -SPLITS.index(clips[i].utterance.split or TRAIN))
    copies = _pairs_with_a_label([[(clips[i].sound, clips[i].utterance.text)] for i in order])
    yield from ((order[one], order[other]) for one, other in copies)


def _agreement(clip: Clip, placement: Placement) -> float:
    """The share of their joint time that both cover."""
    if clip.utterance.audio_key != placement.audio_key:
        return 0
    shared = min(clip.end, placement.end) - max(clip.start, placement.start)
    return shared / (max(clip.end, placement.end) - min(clip.start, placement.start))
