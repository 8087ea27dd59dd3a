// Every format. A new one is a file in formats/, included and listed here.
#pragma once

#include "common/formats/bf16.hpp"
#include "common/formats/f16.hpp"
#include "common/formats/f32.hpp"
#include "common/formats/iq1_m.hpp"
#include "common/formats/iq1_s.hpp"
#include "common/formats/iq2_s.hpp"
#include "common/formats/iq2_xs.hpp"
#include "common/formats/iq2_xxs.hpp"
#include "common/formats/iq3_s.hpp"
#include "common/formats/iq3_xxs.hpp"
#include "common/formats/iq4_nl.hpp"
#include "common/formats/iq4_xs.hpp"
#include "common/formats/mxfp4.hpp"
#include "common/formats/nvfp4.hpp"
#include "common/formats/q1_0.hpp"
#include "common/formats/q2_0.hpp"
#include "common/formats/q2_k.hpp"
#include "common/formats/q3_k.hpp"
#include "common/formats/q4_0.hpp"
#include "common/formats/q4_1.hpp"
#include "common/formats/q4_k.hpp"
#include "common/formats/q5_0.hpp"
#include "common/formats/q5_1.hpp"
#include "common/formats/q5_k.hpp"
#include "common/formats/q6_k.hpp"
#include "common/formats/q8_0.hpp"
#include "common/formats/q8_1.hpp"
#include "common/formats/q8_k.hpp"
#include "common/formats/tq1_0.hpp"
#include "common/formats/tq2_0.hpp"

// clang-format off
#define RJ_FORMATS(ROW) \
  ROW(f32) ROW(f16) ROW(bf16) \
  ROW(q4_0) ROW(q4_1) ROW(q5_0) ROW(q5_1) ROW(q8_0) ROW(q8_1) \
  ROW(q2_k) ROW(q3_k) ROW(q4_k) ROW(q5_k) ROW(q6_k) ROW(q8_k) \
  ROW(iq2_xxs) ROW(iq2_xs) ROW(iq2_s) ROW(iq3_xxs) ROW(iq3_s) ROW(iq1_s) ROW(iq1_m) \
  ROW(iq4_nl) ROW(iq4_xs) ROW(tq1_0) ROW(tq2_0) ROW(mxfp4) ROW(nvfp4) ROW(q1_0) ROW(q2_0)
// clang-format on
