"""BrainNetCNN (Kawahara et al. 2017), with one edge-to-edge layer, as in its smaller form."""

from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.data import Batch

from mdd_kedro.nn.linear_layer import TokenLinear

_SLOPE = 1 / 3  # its "very leaky" rectifier


class BrainNetCNN(nn.Module):
    """Filters that span a region's whole row or column of the connectivity matrix A.

    Edge to edge:   Eᵢⱼ = Σₖ rₖ Aᵢₖ + cₖ Aₖⱼ
    Edge to node:   nᵢ = Σₖ wₖ · Eᵢₖ
    Node to graph:  g = Σᵢ vᵢ · nᵢ
    """

    def __init__(
        self,
        num_nodes: int,
        in_channels: int,
        edge_maps: int = 32,
        node_maps: int = 64,
        graph_maps: int = 30,
        dropout: float = 0.5,
        num_outputs: int = 2,
    ) -> None:
        super().__init__()
        if in_channels != num_nodes:
            raise ValueError("BrainNetCNN reads connectivity matrices only")
        self.rows = nn.Linear(num_nodes, edge_maps)
        self.columns = nn.Linear(num_nodes, edge_maps, bias=False)
        self.edge_to_node = TokenLinear(num_nodes * edge_maps, node_maps)
        self.node_to_graph = nn.Linear(num_nodes * node_maps, graph_maps)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(graph_maps, num_outputs))

    def forward(self, batch: Batch) -> Tensor:
        matrix = batch.x.view(batch.num_graphs, -1, batch.x.shape[1])
        edges = (
            self.rows(matrix)[:, :, None] + self.columns(matrix.mT)[:, None]
        )  # [batch, i, j, maps]
        nodes = self.edge_to_node(F.leaky_relu_(edges, _SLOPE).flatten(2))
        graph = self.node_to_graph(F.leaky_relu(nodes, _SLOPE).flatten(1))
        logits: Tensor = self.head(F.leaky_relu(graph, _SLOPE))
        return logits
