// All of coppice but the opt-in folders, broker/ and inspect/.
#pragma once

#include <coppice/core/version.hpp>
#include <coppice/runtime/event_loop.hpp>
#include <coppice/runtime/runtime.hpp>
#include <coppice/runtime/simulation.hpp>
#include <coppice/supervision/analysis.hpp>
