module stations
  implicit none
contains
  logical function same_code(a, b)
    character(4), intent(in) :: a, b
    integer :: left, right
    left = transfer(a, left)
    right = transfer(b, right)
    same_code = left == right
  end function

  integer function slot_of(code)
    character(4), intent(in) :: code
    integer :: key
    key = transfer(code, key)
    slot_of = modulo(key, 97) + 1
  end function
end module

program seed
  use stations
  implicit none
  character(4) :: codes(4) = ['EGLL', 'KJFK', 'RJTT', 'LFPG']
  integer :: i
  do i = 1, size(codes)
    if (same_code(codes(i), 'KJFK')) cycle
    print '(a, i4)', codes(i), slot_of(codes(i))
  end do
end program
