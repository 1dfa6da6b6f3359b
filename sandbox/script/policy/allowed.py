"""Which standard modules a script may import where there is no kernel boundary, and why."""

import sys

# A script gets all the public names of these, but for those in EXCEPT.
_WHOLE = """
    __future__ __main__ abc argparse array ast asyncio asyncio.exceptions asyncio.locks
    asyncio.queues atexit base64 binascii bisect builtins bz2 calendar cmath cmd codecs collections
    collections.abc colorsys concurrent concurrent.futures configparser contextlib contextvars copy
    copyreg csv dataclasses datetime decimal difflib doctest email email.charset
    email.contentmanager email.encoders email.errors email.generator email.header
    email.headerregistry email.iterators email.message email.mime email.mime.application
    email.mime.audio email.mime.base email.mime.image email.mime.message email.mime.multipart
    email.mime.text email.parser email.policy email.utils encodings encodings.aliases encodings.idna
    enum errno filecmp fileinput fnmatch fractions functools getopt gettext glob graphlib gzip
    hashlib heapq hmac html html.entities html.parser http http.cookies io ipaddress itertools json
    json.decoder json.encoder keyword locale logging lzma math mimetypes ntpath numbers operator
    optparse os.path pathlib plistlib posixpath pprint queue quopri random re reprlib sched secrets
    shlex shutil sqlite3 stat statistics string stringprep struct tarfile tempfile textwrap time
    timeit token tokenize tomllib traceback types typing unicodedata unittest unittest.mock urllib
    urllib.error urllib.parse uuid warnings wave weakref xml xml.dom xml.dom.minidom xml.dom.pulldom
    xml.etree xml.etree.ElementTree xml.parsers xml.parsers.expat xml.sax xml.sax.handler
    xml.sax.saxutils zipfile zlib zoneinfo
"""
# Modules that only newer Pythons have, by the version that brought them.
_NEWER = {
    (3, 14): """
        annotationlib compression compression.bz2 compression.gzip compression.lzma compression.zlib
        compression.zstd string.templatelib
    """,
    (3, 15): "math.integer xml.utils",
}
# Names left out of the modules above: they act on the system, or give frames and code.
EXCEPT = {
    "asyncio": """
        create_subprocess_exec create_subprocess_shell open_connection open_unix_connection
        start_server start_unix_server capture_call_graph format_call_graph print_call_graph
    """,
    "concurrent.futures": "ProcessPoolExecutor InterpreterPoolExecutor",
    "doctest": "debug debug_script debug_src",
    "io": "FileIO open_code",
    "shutil": "chown disk_usage which",
    "time": "clock_settime clock_settime_ns tzset",
    "traceback": "walk_stack walk_tb",
    "types": "CodeType FrameType",
    "uuid": "getnode uuid1 uuid6",
    "zoneinfo": "TZPATH reset_tzpath",
}
# Of these modules a script gets only the names listed.
ONLY = {
    "gc": "collect disable enable garbage get_count get_threshold is_tracked isenabled",
    "inspect": """
        BoundArguments Parameter Signature signature getfullargspec getcallargs get_annotations
        getdoc cleandoc getmembers getmro getsource unwrap isabstract isasyncgen isasyncgenfunction
        isawaitable isbuiltin isclass iscoroutine iscoroutinefunction isdatadescriptor isfunction
        isgenerator isgeneratorfunction ismethod ismodule isroutine getgeneratorstate
        getcoroutinestate GEN_CREATED GEN_RUNNING GEN_SUSPENDED GEN_CLOSED ispackage _empty
    """,
    "logging.handlers": """
        BufferingHandler MemoryHandler QueueHandler RotatingFileHandler TimedRotatingFileHandler
    """,
    "os": """
        access chdir getcwd listdir scandir walk stat lstat readlink mkdir makedirs remove unlink
        rmdir removedirs rename renames replace truncate open fdopen close read write lseek fstat
        fsync DirEntry PathLike stat_result fspath fsdecode fsencode altsep curdir devnull extsep
        linesep name pardir pathsep sep error strerror urandom cpu_count getpid environ getenv
        get_terminal_size terminal_size F_OK R_OK W_OK X_OK SEEK_SET SEEK_CUR SEEK_END O_RDONLY
        O_WRONLY O_RDWR O_CREAT O_EXCL O_TRUNC O_APPEND EX_OK chmod utime umask symlink link
        ftruncate fdatasync pread pwrite dup dup2 pipe O_CLOEXEC O_NOFOLLOW O_SYNC
    """,
    "platform": "machine platform python_implementation python_version python_version_tuple system",
    "sys": """
        argv byteorder exc_info exception exit flags float_info float_repr_style hash_info
        getdefaultencoding getfilesystemencoding get_int_max_str_digits set_int_max_str_digits
        getrecursionlimit setrecursionlimit getrefcount getsizeof hexversion implementation int_info
        intern maxsize maxunicode platform stdlib_module_names version version_info
        abi_info stdin stdout stderr __stdin__ __stdout__ __stderr__
    """,
    "threading": """
        Lock RLock Condition Event Semaphore BoundedSemaphore local active_count current_thread
        get_ident main_thread concurrent_tee serialize_iterator synchronized_iterator
    """,
    "tracemalloc": "clear_traces get_traced_memory is_tracing reset_peak start stop",
}
# Private names that scripts get too, where they exist: the usual recipe for a max-heap.
ALSO = {"heapq": "_heapify_max _heappop_max _heapreplace_max _siftdown _siftdown_max _siftup"}
ALLOWED = set(_WHOLE.split()).union(
    ONLY, *(names.split() for version, names in _NEWER.items() if sys.version_info >= version)
)

NO_NETWORK = "scripts have no network"
REASONS = {
    NO_NETWORK: """
        aiohttp ftplib http httpx imaplib poplib requests smtplib socket socketserver ssl urllib
        urllib3 webbrowser xmlrpc asyncio.open_connection asyncio.start_server
    """,
    "scripts start no process": """
        multiprocessing pty subprocess os.system os.popen os.fork
        concurrent.futures.ProcessPoolExecutor
    """,
    "threads need a kernel that can trap system calls. A ThreadPoolExecutor works without": """
        threading
    """,
    "it needs a kernel that can trap system calls. Use open": "mmap io.FileIO",
    "use threading or a ThreadPoolExecutor": """
        _thread concurrent.interpreters concurrent.futures.InterpreterPoolExecutor
    """,
    "loading a pickle runs any code. Use json, or copy.deepcopy": "_pickle marshal pickle shelve",
    "it leads to the interpreter's insides": """
        code ctypes dis gc importlib inspect pdb pkgutil runpy sys traceback types
    """,
    "PDFs are read with pdfReader.open": "PyPDF2 fitz pdfminer pdfplumber pymupdf pypdf pypdfium2",
    "what is granted is a global already": "capsand fs pdfReader stdout",
    "it acts on the system, and scripts have only their data directory": """
        fcntl os platform pwd resource select shutil signal
    """,
}


def reason_against(dotted: str) -> str | None:
    for name in (dotted, dotted.partition(".")[0]):
        for reason, names in REASONS.items():
            if name in names.split():
                return reason
    return None
