/* runtime/pool.hpp and core/bell.hpp: two workers, the watcher, and an outside thread that queues
 * jobs at any moment. One job may block for ever. Every job is begun within two ticks.
 *
 * fault RING_WITHOUT_MUTEX: a ring does not wait for the sleeper to be on the condition
 * fault SLEEP_WITHOUT_CAS: a sleeper overwrites a ring that has just come
 * fault WATCHER_LEFT_ASLEEP: a worker begins without waking the watcher
 * fault NEVER_HEAVY: the watcher does not count a blocked worker as heavy
 * fault CALL_NOT_ANSWERED: a worker that was called stays counted as on its way
 */
#define JOBS 2
#define WATCHER 2

mtype = { quiet, asleep, rung };
mtype bell[3] = quiet;
bool mutex[3], on_condition[3];

bool lease, raised[3], parked[2], is_called[2], awake[2], heavy[2], old_turn[2];
bool ticking, has_worked, has_blocked;
byte jobs, begun, light, called, early_ticks = 1, late_ticks = 2;

inline acquire() { atomic { !lease -> lease = true } }

inline fire(whom) {
    if
    :: atomic { bell[whom] == asleep -> bell[whom] = rung };
#ifndef RING_WITHOUT_MUTEX
        !mutex[whom];
#endif
        on_condition[whom] = false
    :: atomic { bell[whom] != asleep -> bell[whom] = rung }
    fi
}

inline wait(me, timed) {
    if
    :: bell[me] != rung ->
        mutex[me] = true;
#ifdef SLEEP_WITHOUT_CAS
        bell[me] = asleep;
#else
        atomic { if :: bell[me] == quiet -> bell[me] = asleep :: else fi };
#endif
        do
        :: bell[me] != rung ->
            atomic { on_condition[me] = true; mutex[me] = false };
            atomic {
                if
                :: !on_condition[me]
                :: timed && early_ticks > 0 -> early_ticks--
                :: timed && timeout && late_ticks > 0 -> late_ticks--
                fi;
                on_condition[me] = false; mutex[me] = true
            };
            if :: timed -> break :: else fi
        :: else -> break
        od;
        mutex[me] = false
    :: else
    fi;
    bell[me] = quiet
}

inline wake_watcher() {
#ifndef WATCHER_LEFT_ASLEEP
    ticking = true; raised[WATCHER] = true
#else
    skip
#endif
}

inline call(whom) { parked[whom] = false; is_called[whom] = true; called++; raised[whom] = true }

inline react() {
    atomic {
        if
        :: light == 0 && called == 0 && jobs > 0 && parked[0] -> call(0)
        :: light == 0 && called == 0 && jobs > 0 && parked[1] -> call(1)
        :: else
        fi;
        if :: light > 0 && !ticking -> wake_watcher() :: else fi
    }
}

inline lend() {
    do
    :: atomic { raised[0] || raised[1] || raised[2] ->
            next = (raised[0] -> 0 : (raised[1] -> 1 : 2));
            raised[next] = false; last = !(raised[0] || raised[1] || raised[2]); lease = false };
        fire(next);
        if :: atomic { last -> next = 0; last = false; break } :: else -> acquire() fi
    :: else -> lease = false; break
    od
}

inline set_heavy(whom, now) {
    light = light + heavy[whom] - now; heavy[whom] = now
}

active [2] proctype worker() {
    byte me = _pid, next; bool last;
    acquire();
    do
    ::  if
        :: jobs > 0 ->
            atomic {
                awake[me] = true; light = light + 1 - heavy[me];
                if :: !ticking -> wake_watcher() :: else fi
            };
            do
            ::  atomic {
                    jobs > 0 && (heavy[me] || light == 1) ->
                    jobs--; begun++; late_ticks = 2; old_turn[me] = false;
                    if :: heavy[me] -> react() :: else fi
                };
                lend();
                if :: atomic { !has_blocked -> has_blocked = true }; false :: skip fi;
                atomic { acquire(); if :: set_heavy(me, 0) :: set_heavy(me, 1) fi }
            :: else -> break
            od;
            atomic { light = light - 1 + heavy[me]; awake[me] = false; has_worked = true }
        :: else
        fi;
        atomic { parked[me] = true; react() }; lend();
        wait(me, false);
        atomic {
            acquire();
            parked[me] = false;
#ifndef CALL_NOT_ANSWERED
            called = called - is_called[me];
#endif
            is_called[me] = false
        }
    od
}

inline check_on(whom) {
    if
    :: awake[whom] ->
#ifndef NEVER_HEAVY
        if :: old_turn[whom] -> set_heavy(whom, 1) :: else fi;
#endif
        old_turn[whom] = true
    :: else
    fi
}

/* One tick may come at any moment, and two for each job when everyone else waits. */
active proctype watcher() {
    byte next; bool last, timed;
    do
    ::  atomic {
            acquire();
            check_on(0); check_on(1);
            ticking = has_worked || called > 0 || awake[0] || awake[1];
            has_worked = false;
            timed = ticking;
            react()
        };
        lend();
        wait(WATCHER, timed)
    od
}

active proctype outside() {
    byte next, queued; bool last;
    do :: atomic { queued < JOBS && !lease -> lease = true; jobs++; queued++; react() }; lend() od
}

active proctype at_rest() { timeout && (late_ticks == 0 || !ticking) -> assert(begun == JOBS) }
