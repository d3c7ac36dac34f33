"""The files of a saved model. They stand apart so that a push can name them without loading torch."""

ADAPTER_FILE, ADAPTER_CONFIG_FILE = "adapter_model.safetensors", "adapter_config.json"
DECODING_FILE = "decoding.json"
CTC_FILE = "ctc_head.safetensors"
TEXTS_FILE = "ngram_texts.json"  # the train transcripts, so it is never uploaded
