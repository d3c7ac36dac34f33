import pytest

from quasr_hf.corpus.document import MediaLink
from quasr_hf.corpus.tiers import choose_tiers
from quasr_hf.errors import QuasrError

TRANSCRIBER = """<Trans audio_filename="tape1">
<Speakers><Speaker id="s1" name="A"/><Speaker id="s2" name="B"/></Speakers>
<Turn speaker="s1" startTime="0" endTime="4">
<Sync time="0"/> mati <Event desc="cough"/> kelo <Sync time="2.5"/></Turn>
<Turn speaker="s2 s1" startTime="4" endTime="6">
<Sync time="4"/><Who nb="1"/> sulu <Who nb="2"/> pare</Turn></Trans>"""

TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"
xmin = 0
xmax = 3
tiers? <exists>
size = 2
item []:
    item [1]:
        class = "TextTier"
        name = "bell"
        xmin = 0
        xmax = 3
        points: size = 1
        points [1]:
            number = 1
            mark = "ding"
    item [2]:
        class = "IntervalTier"
        name = "tx"
        xmin = 0
        xmax = 3
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 5e-01 ! a comment with 1 "quote"
            text = ""
        intervals [2]:
            xmin = 0.5
            xmax = 3
            text = "ŋa! ""ti""
xmax = 7"
"""


def test_transcriber_gives_each_speaker_of_a_turn_a_segment(read, lines):
    document = read("a.trs", TRANSCRIBER)
    (tier,) = document.tiers
    assert lines(tier) == [(0, 2.5, "mati kelo"), (2.5, 4, ""), (4, 6, "sulu"), (4, 6, "pare")]
    assert [segment.speaker for segment in tier.segments] == ["A", "A", "B", "A"]
    assert document.media == (MediaLink("tape1"),)


def test_transcriber_loses_only_the_line_with_a_stray_byte(read):
    syncs = b"".join(b'<Sync time="%d"/>\rm\0a\r' % second for second in range(20))
    content = b'<Trans><Turn endTime="21">' + syncs + b'<Sync time="20"/>\r\xd2lo\r</Turn></Trans>'
    *sound, damaged = read("a.trs", content).tiers[0].segments
    assert {(segment.text, segment.problem) for segment in sound} == {("ma", "")}
    assert "--encoding" in damaged.problem
    assert read("a.trs", content, encoding="mac_roman").tiers[0].segments[-1].text == "“lo"


def test_transcriber_in_another_encoding_throughout_is_refused(read):
    with pytest.raises(QuasrError, match="--encoding"):
        read("a.trs", TRANSCRIBER.replace("mati", "máti").encode("cp1252"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_textgrid_labels_may_hold_anything(read, lines, encoding):
    (tier,) = read("a.TextGrid", TEXTGRID.encode(encoding)).tiers
    assert lines(tier) == [(0, 0.5, ""), (0.5, 3, 'ŋa! "ti" xmax = 7')]


def test_short_textgrid_keeps_tiers_of_one_name_apart(read):
    tier = '"IntervalTier"\n"tx"\n0\n2\n1\n0\n2\n"ma"\n'
    document = read("a.textgrid", f'"ooTextFile"\n"TextGrid"\n0\n2\n<exists>\n2\n{tier}{tier}')
    first, second = (t.segments[0] for t in choose_tiers(document, "a", ["tx"]))
    assert first.id != second.id
    assert first.speaker != second.speaker


@pytest.mark.parametrize("size", ["1", "3"])
def test_textgrid_with_a_wrong_size_is_refused(read, size):
    with pytest.raises(QuasrError, match=r"a\.TextGrid, line \d+"):
        read("a.TextGrid", TEXTGRID.replace("intervals: size = 2", f"intervals: size = {size}"))


def test_flextext_builds_a_phrase_from_its_words_and_names_its_recording(read, lines):
    items = [("txt", "Mati"), ("punct", ","), ("punct", "“"), ("txt", "kelo"), ("punct", ".”")]
    words = "".join(f'<word><item type="{kind}" lang="erk-Latn">{form}</item></word>' for kind, form in items)
    content = f"""<document><interlinear-text><paragraphs><paragraph><phrases>
        <phrase begin-time-offset="500" end-time-offset="2250" speaker="A" media-file="m2">
        <words>{words}</words><item type="gls" lang="en">He left.</item></phrase></phrases></paragraph>
        </paragraphs><media-files><media guid="m1" location="a.wav"/><media guid="m2" location="b.wav"/>
        </media-files></interlinear-text></document>"""
    document = read("a.xml", content)
    (tier,) = choose_tiers(document, "a")
    assert lines(tier) == [(0.5, 2.25, "Mati, “kelo.”")]
    assert (tier.segments[0].speaker, tier.segments[0].audio, document.language) == ("A", "b.wav", "erk")


def test_pangloss_prefers_the_orthographic_form(read, lines):
    content = """<TEXT xmlns="urn:x" xml:lang="x-sil-erk"><HEADER><SOUNDFILE href="a.wav"/></HEADER>
        <S id="s1" who="A"><AUDIO start="1" end="2.5"/><FORM kindOf="phono">ŋalu ti</FORM>
        <FORM kindOf="ortho">ngalu ti</FORM><TRANSL xml:lang="en">It fell.</TRANSL>
        <W><FORM>ngalu</FORM></W></S></TEXT>"""
    document = read("a.xml", content)
    assert [lines(tier) for tier in choose_tiers(document, "a")] == [[(1, 2.5, "ngalu ti")]]
    assert (document.language, document.media) == ("erk", (MediaLink("a.wav"),))


def test_pangloss_word_list_has_a_segment_for_each_word(read, lines):
    content = '<WORDLIST><W id="w1"><AUDIO start="1" end="2"/><FORM>ma</FORM></W></WORDLIST>'
    assert lines(read("a.xml", content).tiers[0]) == [(1, 2, "ma")]


def test_toolbox_joins_wrapped_lines_and_keeps_stories_apart(read, lines):
    content = r"""\_sh v3.0 400 Text
\id first
\sound one.wav
\ref 1.01
\ELANBegin 00:01:00.5
\ELANEnd 62
\ELANParticipant A
\tx mati kelo
\ge go.out here

\tx sulu
pare
\id second
\ref 2.01
\aud tape 2.wav, 3.5, 4
\tx nako
\ref 2.02
\aud tape 2.wav 4 ???
\tx lemi
"""
    (tier,) = choose_tiers(read("a.txt", content), "a")
    assert tier.name == "\\tx"
    assert lines(tier) == [(60.5, 62, "mati kelo sulu pare"), (3.5, 4, "nako"), (None, None, "lemi")]
    assert [segment.audio for segment in tier.segments] == ["one.wav", "tape 2.wav", "tape 2.wav"]
    assert tier.segments[0].speaker == "A"
    assert "???" in tier.segments[2].problem


def test_toolbox_records_with_a_sound_file_each_are_clips(read):
    document = read("a.db", "\\ref 1\n\\tx ma\n\\sf take 1.wav\n\\ref 2\n\\tx lo\n\\sf take 2.wav\n")
    (tier,) = choose_tiers(document, "a")
    assert document.holds_clips
    assert [(s.audio, s.problem) for s in tier.segments] == [("take 1.wav", ""), ("take 2.wav", "")]


def test_toolbox_xml_joins_a_records_words(read, lines):
    content = """<database><itmGroup><itm>1</itm><idGroup><id>1:01</id><aud>a.wav 1 2</aud>
        <txGroup><tx>mati</tx><mr>ma-</mr></txGroup><txGroup><tx>kelo</tx></txGroup></idGroup></itmGroup></database>"""
    assert [lines(tier) for tier in choose_tiers(read("a.xml", content), "a")] == [[(1, 2, "mati kelo")]]


def test_subrip_loses_styling_and_cue_numbers_but_not_notes(read, lines):
    content = "1\n00:00:01,000 --> 00:00:02,500\n{\\an8}<i>mati</i>\n<laugh>\n\n2\n1:00:00,0 --> 1:00:01,0\n1999\n"
    assert lines(read("a.srt", content).tiers[0]) == [(1, 2.5, "mati <laugh>"), (3600, 3601, "1999")]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_webvtt_voices_become_speakers(read, newline):
    content = "WEBVTT\n\nfirst\n00:01.000 --> 00:02.000 line:0\n<v.loud A>ma &amp; ti</v>\n<v B>lo\n\nNOTE unsure\n"
    segments = read("a.vtt", content.replace("\n", newline)).tiers[0].segments
    assert [(s.start, s.end, s.speaker, s.text) for s in segments] == [
        (1, 2, "A", "ma & ti"),
        (1, 2, "B", "lo"),
    ]


def test_a_mistyped_timing_line_is_not_taken_for_speech(read):
    with pytest.raises(QuasrError, match="a.srt, line 6"):
        read("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nma\n\n2\n00:00:03,000 -> 00:00:04,000\nlo\n")
