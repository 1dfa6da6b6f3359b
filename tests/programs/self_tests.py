import doctest
import io
import time
import unittest
from unittest import mock


def double(n):
    """
    >>> double(2)
    4
    """
    return n * 2


class Doubling(unittest.TestCase):
    def test_right(self):
        with self.assertRaises(TypeError):
            double(None)

    def test_wrong(self):
        self.assertEqual(double(1), 3)

    @mock.patch("time.time", return_value=7)
    def test_patched(self, _):
        with mock.patch("builtins.print") as printed, mock.patch("__main__.double"):
            print(time.time())
        printed.assert_called_once_with(7)

    def test_captured(self):
        with mock.patch("sys.stdout", new_callable=io.StringIO) as out:
            print("x")
        self.assertEqual(out.getvalue(), "x\n")


result = unittest.main(exit=False).result
print(result.testsRun, len(result.failures), result.errors, doctest.testmod())
