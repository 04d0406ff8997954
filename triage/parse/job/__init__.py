"""What a distributed job leaves when it dies -> a process for each rank.

operations.py    one name for each collective, however PyTorch spells it
recording.py     one rank's flight recorder, cut down to the entries that can matter
recorder_file.py that recorder's schemas, as JSON or as unpickled data
unpickling.py    a pickle, read where it can do no harm
positions.py     compares the recorders, to find the call in which each rank stands
log_lines.py     a log's lines, without their prefixes, each with its rank
log_errors.py    the errors of gloo, NCCL, the store and torchrun
exceptions.py    the exception that a rank raised before it waited
log.py           a log -> what it says of each rank
remains.py       all of these -> processes
"""
