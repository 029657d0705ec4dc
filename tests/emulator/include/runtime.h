// What the runtime's own files share.
#pragma once

#include "emulator.h"

namespace emulator {

// In runtime.cpp. A block in which all threads wait, and none notes progress, is in deadlock.
void note_progress();
void poison(void* shared, unsigned long size);

// In tma.cpp. Returns whether any box was still on its way.
bool abandon_boxes();

}  // namespace emulator
