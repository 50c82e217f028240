// The default observer: a line for each fault, with a storm's repeats folded into a count.
#pragma once

#include <coppice/detail/base/hide_macros.inc>

#include <coppice/detail/base/config.hpp>
#include <coppice/observer.hpp>

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <list>
#include <memory>
#include <string>
#include <string_view>

namespace coppice {

/// Between flushes it writes the first five different events of each kind, actor type and message
/// type, and counts the rest. Control characters are escaped, so each event is exactly one line.
/// For one runtime at a time.
class log_observer final : public observer {
public:
    explicit log_observer(std::FILE* out = stderr) noexcept;
    COPPICE_INLINE ~log_observer() override;

    [[nodiscard]] COPPICE_INLINE bool wants(event_kind kind) const override;
    COPPICE_INLINE void on(const event& happened) override;
    COPPICE_INLINE void flush() override;

private:
    static constexpr int lines_per_group = 5;

    struct group {
        event_kind kind;
        std::string actor_type;
        std::string message_type;
        std::string last_path{};
        std::string last_reason{};
        int written = 0;
        std::uint64_t folded = 0;
    };

    group& group_of(const event& happened);
    void write_event(const event& happened);
    void write_count(const group& alike);
    void add(std::initializer_list<std::string_view> pieces);
    void end_line();

    std::FILE* out_;
    std::list<group> groups_;
    std::string line_;
};

std::shared_ptr<observer> default_observer();

}  // namespace coppice

#if !defined(COPPICE_SEPARATE_COMPILATION)
#include <coppice/log_observer.ipp>
#endif

#include <coppice/detail/base/restore_macros.inc>
