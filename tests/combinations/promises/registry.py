PROMISES = []


def promise(check):
    PROMISES.append(check)
    return check
