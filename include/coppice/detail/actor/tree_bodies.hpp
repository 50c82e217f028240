// The bodies that a supervisor's handle can reach.
#pragma once

#include <coppice/detail/actor/bodies.hpp>
#include <coppice/detail/actor/key_table.ipp>
#include <coppice/detail/actor/tree_builder.ipp>
#include <coppice/detail/supervision/commands.ipp>
#include <coppice/detail/supervision/drain.ipp>
#include <coppice/detail/supervision/dynamic_supervisor.ipp>
#include <coppice/detail/supervision/inspection.ipp>
#include <coppice/detail/supervision/restart_window.ipp>
#include <coppice/detail/supervision/static_supervisor.ipp>
#include <coppice/detail/supervision/stripes.ipp>
#include <coppice/detail/supervision/supervisor_node.ipp>
