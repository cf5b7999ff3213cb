"""The figures published by Michael Hart and Meng Kiang Seah, Imperial College London, in
"Pattern Recognition: Distance Metrics and Neural Networks". Accuracies are in percent.
"""

# Of the training rows, by feature: all classes, then classes 1, 2 and 3.
MEANS = {
    "raw": [
        (12.719, 13.484, 11.989, 12.859),
        (2.262, 1.959, 1.846, 3.242),
        (2.379, 2.487, 2.269, 2.409),
        (19.506, 17.541, 20.013, 21.156),
        (99.542, 105, 94.106, 100.875),
        (2.277, 2.783, 2.286, 1.647),
        (2.006, 2.924, 2.078, 0.782),
        (0.357, 0.291, 0.358, 0.438),
        (1.561, 1.815, 1.673, 1.088),
        (4.824, 5.253, 2.959, 7.04),
        (0.959, 1.059, 1.073, 0.668),
        (2.601, 3.132, 2.799, 1.663),
        (737.11, 1070.385, 522.213, 646.562),
    ],
    "normalized": [
        (0.073, 0.078, 0.069, 0.074),
        (0.066, 0.057, 0.053, 0.094),
        (0.075, 0.078, 0.071, 0.076),
        (0.074, 0.066, 0.076, 0.08),
        (0.074, 0.078, 0.07, 0.075),
        (0.072, 0.088, 0.072, 0.052),
        (0.067, 0.097, 0.069, 0.026),
        (0.07, 0.057, 0.07, 0.086),
        (0.069, 0.08, 0.074, 0.048),
        (0.065, 0.071, 0.04, 0.095),
        (0.073, 0.081, 0.082, 0.051),
        (0.072, 0.087, 0.078, 0.046),
        (0.068, 0.099, 0.048, 0.06),
    ],
}

# By metric: raw data, then normalized. The report calls our cosine "correlation".
NEIGHBORS = {
    "cityblock": (85, 90),
    "euclidean": (80, 87.5),
    "chi2": (90, 95),
    "intersection": (90, 87.5),
    "cosine": (87.5, 95),
    "mahalanobis_all": (82.5, 80),
    "mahalanobis_1": (77.5, 90),
    "mahalanobis_2": (80, 77.5),
    "mahalanobis_3": (82.5, 97.5),
}

# By number of clusters and variant of the data, a figure for each of these metrics.
KMEANS_METRICS = ("euclidean", "cityblock", "cosine", "correlation")
KMEANS = {
    (3, "a"): (75, 75, 75, 72.5),
    (3, "b"): (87.5, 85, 85, 85),
    (3, "c"): (75, 75, 72.5, 72.5),
    (3, "d"): (52.5, 85, 72.5, 65),
    (3, "e"): (72.5, 75, 72.5, 72.5),
    (3, "f"): (80, 87.5, 80, 77.5),
    (3, "g"): (75, 75, 72.5, 62.5),
    (3, "h"): (87.5, 62.5, 92.5, 97.5),
    (3, "i"): (75, 75, 72.5, 62.5),
    (3, "j"): (92.5, 90, 92.5, 92.5),
    (10, "a"): (72.5, 75, 72.5, 70),
    (10, "b"): (90, 90, 90, 77.5),
    (10, "c"): (67.5, 75, 72.5, 70),
    (10, "d"): (77.5, 80, 80, 85),
    (10, "e"): (77.5, 72.5, 67.5, 72.5),
    (10, "f"): (92.5, 87.5, 87.5, 92.5),
    (10, "g"): (70, 77.5, 65, 60),
    (10, "h"): (82.5, 90, 92.5, 90),
    (10, "i"): (75, 72.5, 70, 70),
    (10, "j"): (90, 90, 97.5, 97.5),
}

# By split and trainer: the median accuracy and MSE of their runs with 10 to 50 neurons.
NETWORKS = {
    ("standard", "bfg"): (90, 0.107),
    ("standard", "br"): (87.5, 0.094),
    ("standard", "cgb"): (85, 0.125),
    ("standard", "cgf"): (87.5, 0.128),
    ("standard", "cgp"): (85, 0.136),
    ("standard", "gd"): (75, 0.191),
    ("standard", "gdm"): (35, 0.764),
    ("standard", "gdx"): (62.5, 0.32),
    ("standard", "lm"): (82.5, 0.131),
    ("standard", "oss"): (82.5, 0.132),
    ("standard", "rp"): (80, 0.142),
    ("standard", "scg"): (80, 0.132),
    ("random", "bfg"): (97.5, 0.048),
    ("random", "br"): (97.5, 0.022),
    ("random", "cgb"): (95, 0.057),
    ("random", "cgf"): (95, 0.048),
    ("random", "cgp"): (95, 0.055),
    ("random", "gd"): (90, 0.105),
    ("random", "gdm"): (27.5, 1.386),
    ("random", "gdx"): (90, 0.085),
    ("random", "lm"): (95, 0.065),
    ("random", "oss"): (92.5, 0.057),
    ("random", "rp"): (92.5, 0.082),
    ("random", "scg"): (95, 0.059),
}
