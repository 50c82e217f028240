// The bodies that every runtime can reach.
#pragma once

#include <coppice/detail/actor/tree_bodies.hpp>
#include <coppice/detail/actor/turn.ipp>
#include <coppice/detail/control/search_abroad.ipp>
#include <coppice/detail/exec/engine.ipp>
#include <coppice/detail/exec/reporter.ipp>
