"""A graph convolutional network (Kipf and Welling 2017), with mean pooling over the regions."""

from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import GCNConv, global_mean_pool


class GCN(nn.Module):
    """H' = ReLU(D̃^-½ Ã D̃^-½ H W) in each layer, where Ã is the graph with loops and no weights."""

    def __init__(
        self,
        in_channels: int,
        width: int = 64,
        layers: int = 2,
        dropout: float = 0.5,
        num_outputs: int = 2,
    ) -> None:
        super().__init__()
        widths = [in_channels] + [width] * (layers - 1)
        self.layers = nn.ModuleList(GCNConv(own, width) for own in widths)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, num_outputs))

    def forward(self, batch: Batch) -> Tensor:
        h = batch.x
        for layer in self.layers:
            h = layer(h, batch.edge_index).relu()
        logits: Tensor = self.head(global_mean_pool(h, batch.batch, batch.num_graphs))
        return logits
