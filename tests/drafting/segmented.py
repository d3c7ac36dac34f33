from tests.corpora import write_elan, write_text

SCHEMA = 'VERSION="3.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="a.xsd"'


def write_segmented(path, tiers, links=()):
    """An ELAN file with the attributes that pympi insists on."""
    text = write_elan(path, tiers, links).read_text(encoding="utf-8")
    return write_text(path, text.replace("<ANNOTATION_DOCUMENT", f"<ANNOTATION_DOCUMENT {SCHEMA}"))
