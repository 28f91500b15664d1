program energy
  implicit none
  integer, parameter :: n = 4000
  real(8) :: v(n), kinetic, fastest
  integer :: i
  !$omp parallel do
  do i = 1, n
    v(i) = sin(0.37d0*i) * (1 + mod(i, 13))
  end do
  fastest = 0
  !$omp parallel do reduction(max:fastest)
  do i = 1, n
    fastest = max(fastest, abs(v(i)))
  end do
  kinetic = 0
  !$omp parallel do reduction(+:kinetic)
  do i = 1, n
    kinetic = kinetic + 0.5d0*v(i)**2
  end do
  print '(a, es24.16)', 'fastest ', fastest
  print '(a, es24.16)', 'kinetic ', kinetic
end program
