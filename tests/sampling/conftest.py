import pytest

from quasr_hf.sampling import registry
from quasr_hf.sampling.agent import endpoint
from tests.corpora import build, write_sound, write_table
from tests.sampling.mock_endpoint import serving

WORDS = ("nafsan", "kai", "pak", "esum̃", "natamol", "go", "ipiatlak", "ni")


def write_corpus(root, language, count, test_word="tesa"):
    """Clips of unlike lengths, by two speakers, with given splits."""
    tables = {}
    for split, numbers in (("train", range(count)), ("dev", range(100, 106)), ("test", range(200, 203))):
        rows = []
        for n in numbers:
            write_sound(root / f"{language}-source" / f"{language}{n}.wav", 0.3 + 0.2 * (n % 4))
            words = [test_word] * 2 if split == "test" else [WORDS[(n + step * step) % 8] for step in range(1 + n % 3)]
            text = " ".join([*words, "ni"])
            rows.append({"path": f"{language}{n}.wav", "text": text, "speaker": ("Kalsarap", "Toukelau")[n % 2]})
        tables[split] = write_table(root / f"{language}-source" / f"{split}.csv", rows)
    held_out = {"dev_source": tables["dev"], "test_source": tables["test"]}
    build(root / language, tables["train"], language=language, scores=True, **held_out)
    return root / language


@pytest.fixture(scope="session")
def two_languages(tmp_path_factory):
    root = tmp_path_factory.mktemp("languages")
    return [write_corpus(root, "erk", 24), write_corpus(root, "llp", 8)]


@pytest.fixture
def own_registry(monkeypatch):
    """Samplers that a test registers go with it."""
    monkeypatch.setattr(registry, "_SAMPLERS", dict(registry._SAMPLERS))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv(endpoint.KEY_VARIABLE, raising=False)
    monkeypatch.setattr(endpoint, "PAUSE_S", 0)
    with serving() as running:
        yield running
