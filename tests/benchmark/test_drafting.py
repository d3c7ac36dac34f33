from quasr_hf.benchmark.drafting import speed_ratios


def test_a_peer_is_taken_at_its_fastest_setting_that_keeps_the_words():
    figures = [
        ("ours", "default", 10, 15.0),
        ("peer", "careful", 90, 17.0),
        ("peer", "quick", 40, 18.4),
        ("peer", "drops words", 5, 18.6),
    ]
    rows = [dict(zip(("runtime", "setting", "time_s", "cer"), row, strict=True)) for row in figures]
    assert speed_ratios(rows) == {"Ours (default) against peer (quick)": 4}
