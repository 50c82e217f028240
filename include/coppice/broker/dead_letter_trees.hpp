// The supervisors of a node's dead-letter workers: the right tree, and the one that fails.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/broker/dead_letter_worker.hpp>

namespace coppice::broker {

/// One queue's worker, with a window of its own. It ends when the worker does. By default it allows
/// no restart, as the queue adds it again with backoff.
template <std::copy_constructible Body, class Intensity = intensity<0, seconds<1>>>
using worker_sup = supervisor<one_for_one, Intensity, auto_shutdown::any_significant,
                              child<"worker", dead_letter_worker<Body>, transient, significant>>;

/// Its children are temporary, so nothing is ever charged to it and it cannot give up. `Options`
/// are those of a dynamic supervisor.
template <std::copy_constructible Body, class WorkerIntensity = intensity<0, seconds<1>>,
          class... Options>
using sup_sup =
    dynamic_supervisor<child<"worker_sup", worker_sup<Body, WorkerIntensity>, temporary>,
                       Options...>;

/// The counter-example, as RabbitMQ ships it: all workers share one window, so a burst of crashes
/// among some of them ends them all.
template <std::copy_constructible Body, class Intensity = intensity<100, seconds<1>>>
using flat_sup =
    dynamic_supervisor<Intensity, child<"worker", dead_letter_worker<Body>, transient>>;

}  // namespace coppice::broker

#include <coppice/detail/base/restore_macros.inc>
