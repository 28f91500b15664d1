module quadratics
  implicit none
contains
  integer function real_roots(a, b, c)
    real(8), intent(in) :: a, b, c
    real(8) :: disc
    disc = b*b - 4*a*c
    if (disc > 0) then
      real_roots = 2
    else if (disc < 0) then
      real_roots = 0
    else
      real_roots = 1
    end if
  end function
end module

program roots
  use quadratics
  implicit none
  integer :: i, hits(0:2), n
  real(8) :: r, path
  hits = 0
  path = 0
  do i = 1, 40 + command_argument_count()
    r = i / 7.0d0
    path = path*0.97d0 + r*1.3d0
    n = real_roots(1.0d0, -2*r, r*r)
    hits(n) = hits(n) + 1
  end do
  print '(a, f8.2)', 'path ', path
  print '(a, 3i4)', 'miss, graze, hit', hits
end program
