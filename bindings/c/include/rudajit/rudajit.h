// The whole C API.
#pragma once

#include "rudajit/c/arrays.h"
#include "rudajit/c/base.h"
#include "rudajit/c/delta_rule.h"
#include "rudajit/c/kernel.h"
#include "rudajit/c/matrix_exp.h"
#include "rudajit/c/model.h"
#include "rudajit/c/operations.h"
#include "rudajit/c/weight.h"
