// All of coppice but the opt-in folders, broker/, inspect/ and patterns/.
#pragma once

#include <coppice/actor.hpp>
#include <coppice/analysis.hpp>
#include <coppice/declaration.hpp>
#include <coppice/event_loop.hpp>
#include <coppice/keyed.hpp>
#include <coppice/runtime.hpp>
#include <coppice/simulation.hpp>
#include <coppice/version.hpp>
