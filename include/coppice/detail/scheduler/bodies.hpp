// The bodies that every runtime can reach.
#pragma once

#include <coppice/detail/actor/instance.ipp>
#include <coppice/detail/actor/tree_bodies.hpp>
#include <coppice/detail/scheduler/reporter.ipp>
#include <coppice/detail/scheduler/scheduler.ipp>
