"""Config keys that several modules treat specially."""

# Each adds a score or a file to an evaluation, and changes none of its other results.
OPTIONAL_OUTPUT_KEYS = (
    "save_predictions",
    "emd",
    "fpd",
    "dcd",
    "normal_consistency",
    "completions",
)
# By command and key: what to use instead of a key that only another command has.
KEY_HINTS = {
    ("train", "ckpt"): "to start from its weights, use init=PATH",
}
