program main
  implicit none
  real(8) :: x, s
  integer :: i
  s = 0
  do i = 1, 100 + command_argument_count()
    x = 1d0 / i
    s = s * 0.9d0 + x * x ! here
  end do
  print '(es25.17)', s
end
