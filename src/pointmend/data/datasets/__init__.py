"""One module for each dataset, with its ``Source`` and its LightningDataModule."""
