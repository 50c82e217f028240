/* owned_lock in lock.hpp, and how pool.ipp and watcher.ipp move jobs: a worker pushes, pops and gives
 * half, while the watcher may take its whole queue at any moment, and a second worker takes from the
 * pool's. A queue is a count that is read and then written, so a hold that is not exclusive loses or
 * repeats a job. The owner's store to its lock waits in a store buffer. Each job is run once.
 *
 * variant FULL_FENCES: the system has no heavy fence, so the owner always goes by the visitors' lock
 *
 * fault NO_HEAVY_FENCE: the watcher takes the queue with no fence
 * fault OWNER_DOES_NOT_LOOK: the owner does not look for a visitor
 * fault VISITOR_DOES_NOT_WAIT: the watcher does not wait for a hold that is under way
 * fault OWNER_KEEPS_FLAG: the owner waits for the visitor, who is waiting for the owner
 * fault GIVES_WITHOUT_HOLD: the owner gives half with no lock held
 */
#define JOBS 3

#ifdef FULL_FENCES
#define USUALLY_SHARED true
#else
#define USUALLY_SHARED false
#endif

bool pool_lock, visitors, is_taken_by_owner, is_buffered, is_shared = USUALLY_SHARED;
byte own, injected, pushed, done;

#define FLUSH if :: is_buffered -> is_buffered = false; is_taken_by_owner = true :: else fi

inline take(lock) { atomic { !lock -> lock = true } }

inline take_as_owner() {
    is_buffered = true;
#ifndef OWNER_DOES_NOT_LOOK
    if
    :: is_shared ->
        atomic { FLUSH };
#ifndef OWNER_KEEPS_FLAG
        is_taken_by_owner = false;
#endif
        take(visitors); is_taken_by_owner = true; visitors = false
    :: else
    fi
#endif
}

inline let_go() { atomic { FLUSH }; is_taken_by_owner = false }

active proctype owner() {
    byte seen;
    do
    :: pushed < JOBS -> take_as_owner(); seen = own; own = seen + 1; let_go(); pushed++
    :: own > 0 ->
        take_as_owner();
        seen = own;
        if :: seen > 0 -> own = seen - 1; done++ :: else fi;
        let_go()
    :: own > 1 ->
        take(pool_lock);
#ifndef GIVES_WITHOUT_HOLD
        take_as_owner();
#else
        pool_lock = false;
#endif
        seen = own; own = seen - seen / 2; injected = injected + seen / 2;
#ifndef GIVES_WITHOUT_HOLD
        let_go(); pool_lock = false
#endif
    od
}

active proctype watcher() {
    byte seen, thefts;
    do
    :: thefts < 2 ->
        take(pool_lock); take(visitors);
        is_shared = true;
#if !defined(NO_HEAVY_FENCE) && !defined(FULL_FENCES)
        atomic { FLUSH };
#endif
#ifndef VISITOR_DOES_NOT_WAIT
        !is_taken_by_owner;
#endif
        seen = own; own = 0; injected = injected + seen;
        is_shared = USUALLY_SHARED;
        visitors = false; pool_lock = false; thefts++
    od
}

active proctype seeker() {
    do :: injected > 0 -> take(pool_lock); atomic { done = done + injected; injected = 0 }; pool_lock = false od
}

active proctype memory() { do :: atomic { is_buffered -> FLUSH } od }

active proctype at_rest() { timeout -> assert(done == JOBS && own == 0 && !pool_lock) }
