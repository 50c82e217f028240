// The bodies that a supervisor's handle can reach.
#pragma once

#include <coppice/detail/actor/bodies.hpp>
#include <coppice/detail/actor/tree_builder.ipp>
#include <coppice/detail/control/commands.ipp>
#include <coppice/detail/control/inspection.ipp>
#include <coppice/detail/control/static_supervisor.ipp>
