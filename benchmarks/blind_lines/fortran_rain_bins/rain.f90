program rain
  implicit none
  integer, parameter :: n = 8
  real :: total(n), days(n), mean(n), weight
  integer :: counts(0:4), i, bin, rejected
  total = [12.0, 0.0, 30.5, 7.25, 0.0, 18.0, 44.0, 3.0]
  days = [3.0, 0.0, 5.0, 2.0, 0.0, 4.0, 5.0, 1.0] + command_argument_count()
  counts = 0
  rejected = 0
  weight = 0
  do i = 1, n
    mean(i) = total(i) / days(i)
    weight = weight*0.9 + total(i)*0.1
  end do
  do i = 1, n
    bin = int(mean(i) / 2.0)
    if (bin < 0 .or. bin > 4) then
      rejected = rejected + 1
    else
      counts(bin) = counts(bin) + 1
    end if
  end do
  print '(a, f6.1)', 'recent ', weight
  print '(a, 5i3)', 'bins ', counts
  print '(a, i3)', 'rejected ', rejected
end program
