#pragma once
#include <vector>

template <class T> class Moments {
public:
    void add(T x) {
        count_++;
        sum_ += x;
        squares_ += static_cast<long double>(x) * x;
    }
    T mean() const { return static_cast<T>(sum_ / count_); }
    T variance() const {
        long double centre = sum_ / count_;
        return static_cast<T>(squares_ / count_ - centre * centre);
    }

private:
    int count_ = 0;
    long double sum_ = 0, squares_ = 0;
};
