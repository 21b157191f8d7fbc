"""SnowflakeNet and SeedFormer, which upsample a cloud from seeds by repeated point splitting.

- Xiang et al., "SnowflakeNet: Point Cloud Completion by Snowflake Point Deconvolution with
  Skip-Transformer", ICCV 2021.
- Zhou et al., "SeedFormer: Patch Seeds based Point Cloud Completion with Upsample Transformer",
  ECCV 2022.
"""

from pointmend.networks.snowflake import authors  # noqa: F401 (registers its checkpoint filters)
from pointmend.networks.snowflake.seedformer import SeedFormer
from pointmend.networks.snowflake.snowflakenet import SnowflakeNet

__all__ = ["SeedFormer", "SnowflakeNet"]
