/* Written by bench/fit_stop_rule.py. A row has a weight for each feature. */
#ifndef LDX_INDEX_STOP_WEIGHTS_H
#define LDX_INDEX_STOP_WEIGHTS_H

#include "index/stop_rule.h"

static const float ldx_ivf_stop_weights[LDX_STOP_TERMS][LDX_STOP_FEATURES] = {
    {-6.35f, 5.31f, -0.44f, 0.28f, 1.02f, -0.19f, -0.02f, -0.51f, 0.95f, 2.42f, 0.29f, -0.48f},
    {7.00f, 2.47f, -1.86f, 1.22f, -0.56f, -0.06f, 2.16f, -0.14f, -0.93f, 1.34f, 2.76f, 0.61f},
    {0.80f, 1.34f, 0.21f, 1.20f, 0.48f, 0.23f, 2.55f, -1.67f, 0.12f, 0.39f, 1.74f, -0.15f},
};

static const float ldx_graph_stop_weights[LDX_STOP_TERMS][LDX_STOP_FEATURES] = {
    {1.37f, 2.88f, 0.10f, 1.85f, 0.13f, -0.34f, 2.68f, 0.28f, 1.10f, 0.55f, -1.71f, 0.00f},
    {2.08f, 8.71f, -0.15f, 0.74f, 0.36f, -1.17f, 0.76f, -2.43f, 2.30f, 0.14f, -0.28f, 0.00f},
    {-0.85f, 7.27f, 0.23f, 0.80f, -0.12f, -0.96f, 1.53f, -0.88f, 1.64f, 0.08f, -0.08f, 0.00f},
};

#endif
