"""Export of a network to a model file, or to a graph that runs without pointmend."""

from pointmend.deployment.exporting import GraphSummary, export, export_graph

__all__ = ["GraphSummary", "export", "export_graph"]
