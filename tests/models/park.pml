/* pool.ipp and parker.hpp: two workers, the watcher, and an outside thread that queues
 * jobs at any moment, or arms a timer that queues one. One job may block for ever. Every job is begun
 * within two ticks of being queued.
 *
 * variant TIMER: the last job comes by a timer
 * variant HEAVY: the workers were heavy when they parked
 *
 * fault WAKEUP_WITHOUT_MUTEX: a wakeup does not wait for the sleeper to be on the condition
 * fault SLEEP_WITHOUT_CAS: a sleeper overwrites a wakeup that has just come
 * fault WATCHER_LEFT_ASLEEP: a worker begins without waking the watcher
 * fault NEVER_HEAVY: the watcher does not count a blocked worker as heavy
 * fault TIMER_UNHEARD in TIMER: a timer that is armed does not wake the watcher
 * fault NO_CASCADE in HEAVY: a heavy worker calls no other before it begins a job
 * fault CALL_NOT_ANSWERED: a worker that was called stays counted as on its way
 */
#define JOBS 2
#define WATCHER 2

#ifndef TIMER
#define TIMER 0
#endif
#ifndef HEAVY
#define HEAVY 0
#endif

mtype = { quiet, asleep, woken };
mtype parker[3] = quiet;
bool mutex[3], on_condition[3];

bool lock, is_due[3], parked[2], is_called[2], awake[2], heavy[2] = HEAVY, old_turn[2];
bool armed, knows_timer, ticking, has_worked, has_blocked;
byte listed, jobs, begun, light, called, early_ticks = 1 - TIMER - HEAVY, late_ticks = 2;

inline acquire() { atomic { !lock -> lock = true } }

inline fire(whom) {
    if
    :: atomic { parker[whom] == asleep -> parker[whom] = woken };
#ifndef WAKEUP_WITHOUT_MUTEX
        !mutex[whom];
#endif
        on_condition[whom] = false
    :: atomic { parker[whom] != asleep -> parker[whom] = woken }
    fi
}

inline wait(me, timed) {
    if
    :: parker[me] != woken ->
        mutex[me] = true;
#ifdef SLEEP_WITHOUT_CAS
        parker[me] = asleep;
#else
        atomic { if :: parker[me] == quiet -> parker[me] = asleep :: else fi };
#endif
        do
        :: parker[me] != woken ->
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
    parker[me] = quiet
}

/* One that is due already is left to whoever has taken it. */
inline wake(sleeper) { listed = listed | (is_due[sleeper] -> 0 : 1 << sleeper); is_due[sleeper] = true }

inline wake_watcher() {
#ifndef WATCHER_LEFT_ASLEEP
    ticking = true; wake(WATCHER)
#else
    skip
#endif
}

inline call(whom) { parked[whom] = false; is_called[whom] = true; called++; wake(whom) }

inline react() {
    atomic {
        if
        :: light == 0 && called == 0 && jobs > 0 && parked[0] -> call(0)
        :: light == 0 && called == 0 && jobs > 0 && parked[1] -> call(1)
        :: else
        fi;
#ifndef TIMER_UNHEARD
        if :: armed && !knows_timer -> knows_timer = true; wake_watcher() :: else fi;
#endif
        if :: light > 0 && !ticking -> wake_watcher() :: else fi
    }
}

/* The holder takes every wakeup with it, and fires them without the lock. */
inline lend() {
    atomic { taken = listed; listed = 0; lock = false };
    do
    :: atomic { taken != 0 ->
            next = (taken & 1 -> 0 : (taken & 2 -> 1 : 2));
            taken = taken & ~(1 << next); is_due[next] = false };
        fire(next)
    :: atomic { taken == 0 -> next = 0 }; break
    od
}

inline set_heavy(whom, now) {
    light = light + heavy[whom] - now; heavy[whom] = now
}

active [2] proctype worker() {
    byte me = _pid, next, taken;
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
#ifndef NO_CASCADE
                    if :: heavy[me] -> react() :: else fi;
#endif
                    /* No job is left to wait for a tick behind a heavy worker while another is parked. */
                    assert(!heavy[me] || jobs == 0 || light + called > 0 || !parked[1 - me])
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
        /* The waiting jobs may block too, so the worker that is called will call the next. */
        if :: old_turn[whom] && !heavy[whom] && jobs > 0 && parked[1 - whom] -> heavy[1 - whom] = true :: else fi;
        if :: old_turn[whom] -> set_heavy(whom, 1) :: else fi;
#endif
        old_turn[whom] = true
    :: else
    fi
}

/* One tick may come at any moment, and two for each job when everyone else waits. */
active proctype watcher() {
    byte next, taken, timed;
    do
    ::  atomic {
            acquire();
            check_on(0); check_on(1);
            ticking = has_worked || called > 0 || awake[0] || awake[1];
            has_worked = false;
            /* A timer that it has slept for is due. */
            if :: armed && timed == 2 -> armed = false; jobs++; late_ticks = 2 :: else fi;
            knows_timer = armed;
            timed = (armed -> 2 : ticking);
            if :: armed -> late_ticks = 2 :: else fi;
            react()
        };
        lend();
        wait(WATCHER, timed)
    od
}

active proctype outside() {
    byte next, taken, queued;
    do :: atomic { queued < JOBS && !lock -> lock = true; queued++; if :: TIMER && queued == JOBS -> armed = true :: else -> jobs++ fi; react() }; lend() od
}

active proctype at_rest() { timeout && (late_ticks == 0 || !(ticking || knows_timer)) -> assert(begun == JOBS) }
