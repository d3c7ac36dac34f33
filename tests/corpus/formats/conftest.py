import pytest

from quasr_hf.corpus.formats import read_document


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    return lambda name, content, **options: read_document(write(name, content), **options)


@pytest.fixture
def lines():
    return lambda tier: [(s.start, s.end, " ".join(s.text.split())) for s in tier.segments]
