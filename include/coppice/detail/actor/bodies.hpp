// The bodies that an actor's handlers can reach.
#pragma once

#include <coppice/detail/actor/activation.ipp>
#include <coppice/detail/actor/actor_cell.ipp>
#include <coppice/detail/actor/backpressure.ipp>
#include <coppice/detail/actor/lifecycle.ipp>
#include <coppice/detail/actor/mail.ipp>
#include <coppice/detail/actor/notice.ipp>
#include <coppice/detail/actor/request.ipp>
#include <coppice/detail/actor/sending.ipp>
#include <coppice/detail/actor/services.ipp>
#include <coppice/detail/actor/waits.ipp>
#include <coppice/detail/base/lock.ipp>
#include <coppice/detail/base/restart_window.ipp>
#include <coppice/detail/base/timer_heap.ipp>
#include <coppice/detail/control/bequest.ipp>
#include <coppice/detail/control/dynamic_supervisor.ipp>
#include <coppice/detail/control/journal.ipp>
#include <coppice/detail/control/kernel.ipp>
#include <coppice/detail/control/node.ipp>
#include <coppice/detail/control/operation.ipp>
#include <coppice/detail/control/path.ipp>
#include <coppice/detail/control/reaper.ipp>
#include <coppice/detail/control/supervisor_node.ipp>
#include <coppice/detail/control/tree_drain.ipp>
#include <coppice/detail/control/wait_graph.ipp>
#include <coppice/detail/shard/shard.ipp>
