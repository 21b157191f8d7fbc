"""The cost of a network's inference: parameters, MACs, latency and peak memory."""

from pointmend.profiling.measurement import Profile, count_macs, profile_network

__all__ = ["Profile", "count_macs", "profile_network"]
