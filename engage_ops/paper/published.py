"""Mean accuracies from Tables 1-3 of Shi, Zhou and Liu, "ENGAGE" (ECML PKDD 2023)."""

from engage_ops.train.data.datasets import PAPER_GRAPH_SETS

GRAPH_SETS = PAPER_GRAPH_SETS
NODE_SETS = ("Cora", "CiteSeer", "WikiCS", "Computers", "Photo")
DATASETS = NODE_SETS + GRAPH_SETS
SETS_WITH_A_SPLIT = ("Cora", "CiteSeer", "WikiCS")

_ROWS = {
    ("gin", "simclr", "random"): (79.02, 74.61, 77.40, 58.55, 69.32, 85.67, 55.52, 69.08),
    ("gin", "simclr", "heatmap"): (80.48, 74.93, 78.40, 56.62, 72.53, 89.92, 56.01, 69.88),
    ("gin", "simclr", "sam"): (82.97, 75.44, 78.86, 61.51, 76.60, 90.70, 56.22, 71.78),
    ("gin", "simsiam", "random"): (79.62, 75.42, 77.20, 58.55, 66.50, 86.12, 54.30, 69.86),
    ("gin", "simsiam", "heatmap"): (80.70, 75.45, 77.87, 58.61, 72.84, 89.63, 55.92, 71.28),
    ("gin", "simsiam", "sam"): (81.49, 76.06, 78.35, 62.67, 74.73, 89.17, 56.37, 71.93),
    ("gcn", "simclr", "random"): (82.01, 71.51, 79.12, 88.36, 92.52),
    ("gcn", "simclr", "sam"): (84.07, 72.40, 79.21, 88.53, 92.65),
    ("gat", "simclr", "random"): (83.57, 71.70, 78.48, 88.09, 92.74),
    ("gat", "simclr", "sam"): (83.78, 72.28, 78.76, 88.56, 92.97),
    ("gcn", "simsiam", "random"): (82.65, 70.72, 78.79, 87.40, 92.53),
    ("gcn", "simsiam", "sam"): (83.46, 71.49, 79.27, 88.66, 92.77),
    ("gat", "simsiam", "random"): (80.31, 70.18, 78.61, 87.96, 92.63),
    ("gat", "simsiam", "sam"): (82.31, 70.73, 78.93, 88.28, 92.73),
}

# By data set, encoder, objective and guide.
ACCURACY = {
    (dataset, *method): accuracy
    for method, row in _ROWS.items()
    for dataset, accuracy in zip(GRAPH_SETS if method[0] == "gin" else NODE_SETS, row, strict=True)
}
