"""A small whole file of each format, and ways to damage one."""

from quasr_hf.corpus.drafts import stamp

STAMP = stamp(["mati kelo", "sulu"])
SAMPLES = {
    "a.eaf": f"""<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/a.wav" RELATIVE_MEDIA_URL="./a.wav" TIME_ORIGIN="10"/>
<PROPERTY NAME="lastUsedAnnotationId">2</PROPERTY><PROPERTY NAME="quasr-draft">{STAMP}</PROPERTY></HEADER>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="500"/><TIME_SLOT TIME_SLOT_ID="ts2" TIME_VALUE="900"/>
</TIME_ORDER><TIER TIER_ID="draft" LINGUISTIC_TYPE_REF="quasr-draft" PARTICIPANT="A"><ANNOTATION>
<ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts2">
<ANNOTATION_VALUE>mati kelo</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="tx" PARENT_REF="draft" LINGUISTIC_TYPE_REF="text"><ANNOTATION>
<REF_ANNOTATION ANNOTATION_ID="a2" ANNOTATION_REF="a1"><ANNOTATION_VALUE>ŋa [cough] ti</ANNOTATION_VALUE>
</REF_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>""",
    "a.trs": """<Trans audio_filename="a"><Speakers><Speaker id="s1" name="A"/></Speakers>
<Turn speaker="s1" startTime="0" endTime="4"><Sync time="0"/>mati kelo<Sync time="2.5"/><Who nb="1"/>sulu</Turn>
</Trans>""",
    "a.TextGrid": """File type = "ooTextFile"\nObject class = "TextGrid"\n0\n3\n<exists>\n2
"IntervalTier"\n"draft"\n0\n3\n2\n0\n1.5\n"mati kelo"\n1.5\n3\n"sulu [ok]"
"IntervalTier"\n"draft checked"\n0\n3\n1\n0\n1.5\n"x"\n""",
    "a.flextext": """<document><interlinear-text><phrases><phrase begin-time-offset="500" end-time-offset="2250"
media-file="m"><words><word><item type="txt" lang="erk">mati</item></word></words></phrase></phrases>
<media-files><media guid="m" location="a.wav"/></media-files></interlinear-text></document>""",
    "a.xml": """<TEXT xml:lang="erk"><HEADER><SOUNDFILE href="a.wav"/></HEADER><S id="s1" who="A">
<AUDIO start="1" end="2.5"/><FORM kindOf="ortho">mati kelo</FORM><W><FORM>mati</FORM></W></S></TEXT>""",
    "a.txt": "\\_sh v3.0\n\\id a\n\\ref 1\n\\ELANBegin 1:00.5\n\\ELANEnd 62\n\\tx mati kelo\n"
    "\\ref 2\n\\aud a.wav 3.5 4\n\\tx sulu\n",
    "a.srt": "1\n00:00:01,000 --> 00:00:02,500\n<i>mati</i> kelo\n\n"
    f"2\n00:00:03,000 --> 00:00:04,000\nsulu &amp; {STAMP}\n",
    "a.vtt": "WEBVTT\n\n00:01.000 --> 00:02.500 line:0\n<v A>mati kelo\n",
    "a.csv": 'audio,start,end,speaker,split,text\na.wav,1,2.5,A,train,"mati, kelo"\na.wav,0:03,0:04,B,dev,sulu\n',
    "a.tsv": 'path\tduration\toffset\tsentence\na.wav\t1,5\t2\tmati "kelo"\n',
    "a.jsonl": '{"audio": {"path": "a.wav"}, "start": 1, "end": 2.5, "text": "mati kelo"}\n',
}
ODDITIES = [
    *(*"\0\t\n\r \"'\\,;|:.-<>&#*!?%@{}[]()09a\ufeff\u0303\u2028٣²", "", "\\ud800", "\\0", "&#0;", "../", "1e999"),
    *("nan", "-1", "9" * 5000, "1" * 400 + ":", "a" * 300, "-->", "<!--", '""', "[ok]", "(?)", "\\tx ", STAMP),
]


def damaged(text, random):
    """With a few stretches cut out, copied from elsewhere in it, or replaced by something odd."""
    for _ in range(random.choice([1, 1, 2, 4])):
        start, other = random.randrange(len(text) + 1), random.randrange(len(text) + 1)
        put = random.choice([text[other : other + 20], random.choice(ODDITIES), random.choice(ODDITIES)])
        text = text[:start] + put + text[start + random.choice([0, 0, 1, 3, 20]) :]
    return text
