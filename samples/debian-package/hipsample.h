#pragma once

int sample_answer(void);
