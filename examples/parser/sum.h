/* Adds up a list such as "1,20,300". It stands for a vendor's library, and has three bugs on purpose. */
#pragma once

/* NOLINTBEGIN: it is C, and wrong by design. */

#include <stdlib.h>
#include <string.h>

/* Returns 0 if the text is a list, and then sets `total`. */
static int sum_list(const char* text, long* total) {
    *total = 0;
    while (*text != '\0') {
        char* end = NULL;
        if (*text == '[') {
            /* With no closing bracket, this reads through a null pointer. */
            const char* volatile close = strchr(text, ']');
            text = *close == ']' ? close + 1 : text;
        } else if (*text == ',' && text[1] == ',') {
            /* It means to pass over an empty item, and never moves on. */
            for (const char* volatile at = text; *at == ',';) {}
        } else if (*text == '"') {
            /* It copies a label into a buffer that is far too large, and never frees that. */
            char* volatile label = (char*)malloc(8 << 20);
            if (label == NULL) abort();
            memset(label, 0, 8 << 20);
            return -1;
        } else if (*text == ',') {
            ++text;
        } else {
            *total += strtol(text, &end, 10);
            if (end == text) return -1;
            text = end;
        }
    }
    return 0;
}

/* NOLINTEND */
