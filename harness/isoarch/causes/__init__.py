"""Why a value differs: between runs (`shake`), and between targets (`explain`)."""
