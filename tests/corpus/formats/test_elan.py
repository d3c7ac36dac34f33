import pytest

from quasr_hf.corpus.document import MediaLink
from quasr_hf.errors import QuasrError


def eaf(*tiers, header="<HEADER/>"):
    """Slot tN lies at N seconds, and slots u1 and u2 have no time."""
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{n * 1000}"/>' for n in range(9))
    slots += '<TIME_SLOT TIME_SLOT_ID="u1"/><TIME_SLOT TIME_SLOT_ID="u2"/>'
    return f"<ANNOTATION_DOCUMENT>{header}<TIME_ORDER>{slots}</TIME_ORDER>{''.join(tiers)}</ANNOTATION_DOCUMENT>"


def tier(name, *annotations, parent="", participant=""):
    attributes = f'TIER_ID="{name}" PARENT_REF="{parent}" PARTICIPANT="{participant}"'
    return f"<TIER {attributes}>{''.join(annotations)}</TIER>"


def annotation(tag, id, text, attributes):
    value = f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>"
    return f'<ANNOTATION><{tag} ANNOTATION_ID="{id}" {attributes}>{value}</{tag}></ANNOTATION>'


def aligned(id, first, last, text=""):
    return annotation("ALIGNABLE_ANNOTATION", id, text, f'TIME_SLOT_REF1="{first}" TIME_SLOT_REF2="{last}"')


def under(id, parent, text, previous=""):
    return annotation("REF_ANNOTATION", id, text, f'ANNOTATION_REF="{parent}" PREVIOUS_ANNOTATION="{previous}"')


def test_dependent_tiers_take_times_and_speaker_at_any_depth_and_in_any_order(read, lines):
    content = eaf(
        tier("ipa", under("c", "b", "ŋalu"), parent="tx"),
        tier("tx", under("b", "a", "ngalu"), parent="ref"),
        tier("ref", aligned("a", "t1", "t3", "001"), participant="A"),
    )
    ipa = read("a.EAF", content).tiers[0]
    assert lines(ipa) == [(1, 3, "ŋalu")]
    assert ipa.segments[0].speaker == "A"


def test_words_are_joined_in_their_linked_order(read, lines):
    content = eaf(
        tier("ref", aligned("a", "t1", "t3")),
        tier("wd", under("w2", "a", "kelo", "w1"), under("w1", "a", "mati"), parent="ref"),
        tier("mb", under("m3", "w2", "kelo"), under("m1", "w1", "ma-"), under("m2", "w1", "ti", "m1")),
    )
    _, words, morphemes = read("a.eaf", content).tiers
    assert lines(words) == [(1, 3, "mati kelo")]
    assert lines(morphemes) == [(1, 3, "ma- ti kelo")]
    assert words.segments[0].id == "a"


def test_annotations_that_meet_at_an_unaligned_slot_are_joined(read, lines):
    words = [aligned("a", "t1", "u1", "ma"), aligned("b", "u1", "t2", "ti"), aligned("c", "t2", "t4", "lo")]
    document = read("a.eaf", eaf(tier("tx", *words, aligned("d", "t5", "u2", "su"))))
    assert lines(document.tiers[0]) == [(1, 2, "ma ti"), (2, 4, "lo"), (None, None, "su")]


def test_tiers_that_reuse_ids_keep_their_own_times(read, lines):
    content = eaf(
        tier("A", aligned("a1", "t1", "t2", "ma")),
        tier("B", aligned("a1", "t5", "t6", "lo")),
        tier("under A", under("a2", "a1", "ti"), parent="A"),
    )
    assert [lines(t)[0][:2] for t in read("a.eaf", content).tiers] == [(1, 2), (5, 6), (1, 2)]


def test_a_loop_of_references_gives_untimed_segments(read, lines):
    content = eaf(tier("x", under("a", "b", "ma"), parent="y"), tier("y", under("b", "a", "lo"), parent="x"))
    assert lines(read("a.eaf", content).tiers[0]) == [(None, None, "ma")]


def test_each_medium_has_its_own_offset_which_is_not_added_to_times(read, lines):
    header = """<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///v.mp4"/>
        <MEDIA_DESCRIPTOR MEDIA_URL="file:///a.wav" RELATIVE_MEDIA_URL="./a.wav" TIME_ORIGIN="2500"/>
        </HEADER>"""
    document = read("a.eaf", eaf(tier("tx", aligned("a", "t1", "t2", "ma")), header=header))
    assert document.media == (
        MediaLink("file:///v.mp4"),
        MediaLink("./a.wav", 2.5),
        MediaLink("file:///a.wav", 2.5),
    )
    assert lines(document.tiers[0]) == [(1, 2, "ma")]


def test_frames_are_converted_to_seconds(read, lines):
    content = eaf(tier("tx", aligned("a", "t1", "t2", "ma")), header='<HEADER TIME_UNITS="PAL-frames"/>')
    assert lines(read("a.eaf", content).tiers[0]) == [(40, 80, "ma")]


def test_a_participant_copied_to_another_speakers_tier_is_not_believed(read):
    tiers = [tier(f"tx@{who}", aligned(who, "t1", "t2", "ma"), participant="A") for who in "AB"]
    assert [t.segments[0].speaker for t in read("a.eaf", eaf(*tiers)).tiers] == ["A", "B"]


def test_another_kind_of_xml_is_named_as_such(read):
    with pytest.raises(QuasrError, match="a.eaf is not an ELAN file"):
        read("a.eaf", "<html/>")
