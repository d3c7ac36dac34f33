"""The files of a saved model. They stand apart so that a push can name them without loading torch."""

ADAPTER_FILE, ADAPTER_CONFIG_FILE = "adapter_model.safetensors", "adapter_config.json"
DECODING_FILE = "decoding.json"
CTC_FILE = "ctc_head.safetensors"
# The train transcripts, and a network that could recite them. Neither is ever uploaded.
TEXTS_FILE, TEXT_NETWORK_FILE = "ngram_texts.json", "text_network.safetensors"
